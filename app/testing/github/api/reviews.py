"""Endpoints that change a review after it is submitted. GitHub has none that deletes one."""

from autodev.app.testing.github import render
from autodev.app.testing.github.api.call import Call, Reply, Routes
from autodev.app.testing.github.issues import check_comment
from autodev.app.testing.github.refusals import Json, not_accessible

routes = Routes()


@routes.on("PUT", "/pulls/{number}/reviews/{id}", "pull_requests")
def update_review(call: Call) -> Json:
    number = int(call.params["number"])
    review = call.by_id(review for pull in call.repo.pulls if pull.number == number for review in pull.reviews)
    if review.author != call.bot:
        raise not_accessible()
    check_comment(body := call.body.need("body", str))
    review.body = body
    return render.review(review)


@routes.on("DELETE", "/pulls/comments/{id}", "pull_requests")
def delete_review_comment(call: Call) -> Reply:
    comment = call.by_id(comment for pull in call.repo.pulls for comment in pull.review_comments)
    comment.review.comments.remove(comment)
    return Reply(204)
