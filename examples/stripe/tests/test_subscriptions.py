import asyncio
import itertools
import random
from datetime import timedelta

import pytest


async def table(autodev):
    rows = await autodev.storage("subscriptions").items("subscription:")
    return {key.partition(":")[2]: (row["status"], *row["prices"], row["period_end"]) for key, row in rows.items()}


async def test_only_a_fresh_and_signed_event_counts_and_only_once(autodev, shop):
    event = shop.change("sub_1", "active")
    forged = [shop.sign(event, secret="whsec_other"), shop.sign(event + " "), "", "t=now,v1=", "t=1,v1=é"]
    assert [await shop.send(event, signature) for signature in forged] == [401] * 5
    assert await shop.send(event, shop.sign(event, age=310)) == 401
    malformed = ["{", "[]", "{}", '{"data": 1}', '{"data": {"object": []}}', event.replace('"evt_0"', "0")]
    assert [await shop.send(body) for body in malformed] == [400] * 6
    assert await shop.send(shop.invoice(None, reason="manual")) == 200
    await autodev.settle()
    assert shop.fetches == 0

    while_the_secret_is_rolled = shop.sign(event).replace(",", f",v1={'0' * 64},")
    assert [await shop.send(event, while_the_secret_is_rolled), await shop.send(event)] == [200, 200]
    await autodev.settle()
    assert await table(autodev) == {"sub_1": ("active", "price_basic", 1_900_000_000)}
    assert shop.fetches == 1


async def test_the_source_is_off_without_its_secret(autodev):
    await autodev.start("subscriptions")
    assert (await autodev.request("stripe", b"{}"))[0] == 404


async def test_every_order_of_four_events_gives_one_row_and_one_email(autodev, shop, mail):
    orders = {f"sub_{number}": order for number, order in enumerate(itertools.permutations(range(4)))}
    for name, order in orders.items():
        events = [
            shop.change(name, "incomplete", kind="created"),
            shop.invoice(name),
            shop.change(name, "active"),
            shop.change(name, "past_due", price="price_pro", period_end=2_000_000_000),
        ]
        for index in order:
            await shop.send(events[index])
            await autodev.settle()
    assert await table(autodev) == dict.fromkeys(orders, ("past_due", "price_pro", 2_000_000_000))
    assert sorted(message["To"] for message in mail.messages) == sorted(f"{name}@example.com" for name in orders)


@pytest.mark.parametrize("seed", range(3))
async def test_random_histories_delivered_late_and_repeatedly(autodev, shop, mail, seed):
    chance, expected, unsent = random.Random(seed), {}, []
    names = [f"sub_{number}" for number in range(5)]
    for name in names:  # Stripe can make two events of one payment.
        shop.change(name, "active")
        unsent += [shop.invoice(name), shop.invoice(name)]
    for step, name in enumerate(chance.sample(names * 6, 30)):
        status, price = chance.choice(["active", "past_due", "paused", "unpaid"]), chance.choice(["price_a", "price_b"])
        expected[name] = (status, price, step)
        unsent += [shop.change(name, status, price=price, period_end=step)] * chance.randint(1, 3)
        chance.shuffle(unsent)
        await asyncio.gather(*(shop.send(unsent.pop()) for _ in range(min(chance.randint(0, 3), len(unsent)))))
    await asyncio.gather(*map(shop.send, unsent))
    await autodev.settle()
    assert await table(autodev) == expected
    assert sorted(message["To"] for message in mail.messages) == [f"{name}@example.com" for name in names]


async def test_a_slow_answer_does_not_undo_a_newer_one(autodev, shop):
    asked, release = asyncio.Event(), asyncio.Event()

    async def hold_the_first():
        if not asked.is_set():
            asked.set()
            await release.wait()

    shop.on_the_way = hold_the_first
    await shop.send(shop.change("sub_1", "active"))
    await asked.wait()
    await shop.send(shop.change("sub_1", "canceled", kind="deleted"))
    async with asyncio.timeout(60):
        while not await table(autodev):
            await asyncio.sleep(0.01)
    release.set()
    await autodev.settle()
    assert (await table(autodev))["sub_1"][0] == "canceled"


async def test_outages_of_stripe_and_of_the_mail_server_lose_nothing(autodev, shop, mail):
    shop.change("sub_1", "active")
    shop.down = mail.busy = True
    await shop.send(shop.invoice("sub_1"))
    await autodev.settle(allow_failures=True)
    assert await table(autodev) == {}

    shop.down = False
    await autodev.wait(timedelta(minutes=1), allow_failures=True)
    assert list(await table(autodev)) == ["sub_1"]
    assert "Try again later" in (await autodev.failures())[0]

    mail.busy = False
    await autodev.start()
    await autodev.wait(timedelta(hours=1))
    [message] = mail.messages
    assert (message["From"], message["To"]) == ("shop@example.com", "sub_1@example.com")
    assert "2030-03-17" in message.get_payload()


async def test_an_email_whose_text_is_refused_is_sent_later(autodev, shop, mail):
    shop.change("sub_1", "active")
    mail.greylists = True
    await shop.send(shop.invoice("sub_1"))
    await autodev.wait(timedelta(minutes=1), allow_failures=True)
    mail.greylists = False
    await autodev.wait(timedelta(hours=1), allow_failures=True)
    await shop.send(shop.invoice("sub_1"))
    await autodev.settle()
    assert len(mail.messages) == 1


async def test_an_email_whose_answer_is_lost_is_not_sent_again(autodev, shop, mail):
    shop.change("sub_1", "active")
    mail.hangs_up = True
    for _ in range(2):
        await shop.send(shop.invoice("sub_1"))
        await autodev.wait(timedelta(hours=1))
    assert len(mail.messages) == 1


async def test_the_password_does_not_go_to_a_server_that_is_not_trusted(autodev, shop, mail, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    shop.change("sub_1", "active")
    await shop.send(shop.invoice("sub_1"))
    await autodev.settle(allow_failures=True)
    assert "CERTIFICATE_VERIFY_FAILED" in (await autodev.failures())[0]
    assert mail.messages == []


async def test_renewals_and_ended_subscriptions_get_no_welcome_and_are_listed(autodev, shop, mail):
    shop.change("sub_old", "active")
    shop.change("sub_gone", "canceled")
    await shop.send(shop.invoice("sub_old", reason="subscription_cycle"))
    await shop.send(shop.invoice("sub_gone"))
    await autodev.settle()
    assert mail.messages == []

    billing, other = (autodev.github.create_repository(name).open_issue("Figures") for name in ("billing", "other"))
    for issue, arguments, reply in [
        (billing, "", "- active: 1\n- canceled: 1"),
        (billing, "cus_sub_old", "`sub_old`: active, period ends 2030-03-17"),
        (other, "", "shown only in the repository"),
    ]:
        issue.repo.set_role("owner", "admin")
        issue.comment(f"/autodev subscriptions {arguments}", by="owner")
        await autodev.settle()
        assert reply in issue.comments[-1].body
