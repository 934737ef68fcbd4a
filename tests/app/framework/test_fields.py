"""What is said of a wrong field, and of an outage."""

from typing import Literal

import pytest
from pydantic import Field, ValidationError

from autodev.app.core.errors import Held, RetryLater
from autodev.app.framework.endpoints import outage
from autodev.app.framework.fields import Dollars, Fields, complaints
from autodev.app.github.api import Unavailable


class Order(Fields):
    usd: Dollars = Field(title="Budget")
    short_name: str = Field("", max_length=3, pattern="^[a-z]*$")
    count: int = Field(1, le=1000)
    size: Literal["S", "M"] = "S"
    gift: bool = False


@pytest.mark.parametrize(
    ("typed", "usd"), [("$10", 10), (" $ 7.50 ", 7.5), ("20 dollars", 20), ("10$", 10), (2.125, 2.125), ("3", 3)]
)
def test_an_amount_is_read_as_people_type_it(typed, usd):
    assert Order(usd=typed).usd == usd


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"usd": "ten"}, "The budget must be an amount in dollars, such as 10 or $7.50."),
        ({"usd": "7,50"}, "The budget must be an amount in dollars, such as 10 or $7.50."),
        ({"usd": True}, "The budget must be an amount in dollars, such as 10 or $7.50."),
        ({"usd": "-1"}, "The budget must be at least 0.01."),
        ({"usd": "1e9"}, "The budget must be less than 1,000,000."),
        ({"short_name": "long"}, "The short name may have at most 3 characters."),
        ({"short_name": "A"}, "The short name is not in a form that can be used."),
        ({"count": "many", "gift": 7}, "The count must be a whole number. The gift must be true or false."),
        ({"count": 1001}, "The count may be at most 1,000."),
        ({"size": "XL"}, "The size must be 'S' or 'M'."),
        ({"colour": "red"}, "There is no field `colour`. There are: usd, short_name, count, size, gift."),
    ],
)
def test_a_wrong_field_gets_a_sentence(fields, said):
    with pytest.raises(ValidationError) as raised:
        Order.model_validate({"usd": 1} | fields)
    assert complaints(Order, raised.value, for_form=True) == said


def test_the_api_names_a_field_by_its_key():
    with pytest.raises(ValidationError) as raised:
        Order.model_validate({})
    assert complaints(Order, raised.value, for_form=False) == "`usd` is required."


@pytest.mark.parametrize(
    ("error", "partly", "said"),
    [
        (Unavailable("Down."), False, "Down. Nothing was changed. Try again when GitHub is back."),
        (Unavailable("Down"), True, "Down. Part of it may have reached GitHub. Try again when GitHub is back."),
        (RetryLater(61, "Limited."), False, "Limited. Nothing was changed. Try again in 2 minutes."),
        (Held(), False, "The work is paused. Nothing was changed."),
    ],
)
def test_an_outage_says_what_was_changed(error, partly, said):
    assert str(outage(error, str(error), partly=partly)) == said
