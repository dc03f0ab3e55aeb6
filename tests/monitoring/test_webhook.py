import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from fiberhil.core.errors import InputError
from fiberhil.monitoring import webhook as module
from fiberhil.monitoring.alarms import Alarm
from fiberhil.monitoring.board import Board
from fiberhil.monitoring.state import State
from fiberhil.monitoring.webhook import Receiver, Webhook
from tests.monitoring.helpers import wait_for


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return the board of a new monitor on one state folder. `start.said` has all its messages."""
    monkeypatch.setattr(module, "_FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(module, "_LONGEST_PAUSE_S", 0.01)
    with ExitStack() as stack:

        def board_of(url):
            stack.close()
            state = stack.enter_context(State(tmp_path))
            webhook = Webhook(Receiver.of(url), state, board_of.said.append)
            stack.callback(webhook.close, 0)
            return Board(state, webhook, lambda: 0.0, board_of.said.append)

        board_of.said = []
        yield board_of


def alarm(name):
    return Alarm(f"{name}/cut", name, "cut", f"{name} is cut")


def report(board, *names):
    for name in names:
        board.report(alarm(name))
    return board.commit()


def test_posts_are_tried_again_in_order_with_the_same_id(start, receiver):
    receiver.status = lambda body: 500 if len(receiver.requests) < 3 else 200
    announced = report(start(receiver.url), "a", "b")
    wait_for(lambda: len(receiver.posts) == 2)
    assert receiver.posts == announced
    first_id, second_id = (line["event_id"] for line in announced)
    assert [headers["Idempotency-Key"] for _, headers, _ in receiver.requests] == [first_id] * 4 + [second_id]
    assert [message.split(":")[0] for message in start.said] == ["Warning", "The webhook answers again"]


def test_posts_outlast_a_restart_and_a_run_without_the_webhook(start, receiver):
    receiver.status = 503
    raised = report(start(receiver.url), "a")
    board = start(None)
    board.clear(alarm("a"))
    cleared = board.commit()[1:]
    receiver.status = 200
    board = start(receiver.url)
    board.webhook.close(60)
    assert receiver.posts[-2:] == raised + cleared
    board.save()
    assert board.state.posts() == []


def test_a_new_webhook_is_told_what_stands_and_not_the_history(start, receiver):
    board = start(None)
    report(board, "gone")
    (standing,) = report(board, "standing")
    board.clear(alarm("gone"))
    board.commit()
    board = start(receiver.url)
    board.commit()
    board.webhook.close(60)
    assert receiver.posts == [standing]


def test_a_full_queue_drops_alarms_that_have_come_and_gone(start, receiver, monkeypatch):
    monkeypatch.setattr(module, "MAX_WAITING", 5)
    receiver.status = 503
    board = start(receiver.url)
    report(board, "first", "standing")
    for _ in range(20):
        report(board, "flapping")
        board.clear(alarm("flapping"))
        board.commit()
    board.save()
    posts = [(post["state"], post["source"]) for post in board.state.posts()]
    assert posts == [
        ("raised", "first"),
        ("raised", "standing"),
        ("raised", "flapping"),
        ("cleared", "flapping"),
    ]
    assert board.webhook.dropped == 38


def test_a_post_that_is_always_refused_does_not_hold_up_the_rest(start, receiver):
    receiver.status = lambda body: 422 if body["source"] == "a" else 200
    board = start(receiver.url)
    report(board, "a", "b")
    assert wait_for(lambda: receiver.posts)[0]["source"] == "b"
    assert board.webhook.dropped == 1


def test_a_receiver_that_never_answers_holds_up_no_alarm(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        board = start(f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert [len(report(board, name)) for name in "abc"] == [1, 1, 1]
        assert (board.webhook.waiting, board.webhook.failures) == (3, 0)  # the first try has not even ended


def test_no_redirect_is_followed_and_no_secret_is_written(fiberhil, serve, receiver, monkeypatch):
    serve().world.held_off = True
    receiver.status = 307
    monkeypatch.setattr("fiberhil.jobs.monitor._LAST_POSTS_S", 0.5)
    monkeypatch.setenv("FIBERHIL_WEBHOOK_URL", f"{receiver.url}/hooks/path-secret?key=query-secret")
    monkeypatch.setenv("FIBERHIL_WEBHOOK_TOKEN", "token-secret")
    outcome = fiberhil("monitor bench.toml --polls 1 --state state --log log.jsonl")
    wait_for(lambda: receiver.requests)
    assert {(path, headers["Authorization"]) for path, headers, _ in receiver.requests} == {
        ("/hooks/path-secret?key=query-secret", "Bearer token-secret")
    }
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert b"-secret" not in b"".join([outcome.out.encode(), outcome.err.encode(), *written])
    with State(Path("state")) as state:
        assert [post["id"] for post in state.posts()] == ["edfa/disabled"]


def test_a_login_in_the_url_is_sent_as_basic_authorization(start, receiver):
    report(start(receiver.url.replace("//", "//Aladdin:open%20sesame@")), "a")
    _, headers, _ = wait_for(lambda: receiver.requests)[0]
    assert headers["Authorization"] == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # the example of RFC 7617


@pytest.mark.parametrize(
    "url",
    [
        "controller.invalid/secret",
        "ftp://controller.invalid/secret",
        "http://controller.invalid:secret/",
        "http://[secret",
        "http:///secret",
        "http://me:secret@controller.invalid/",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(InputError) as refusal:
        Receiver.of(url)
    assert "secret" not in str(refusal.value)
