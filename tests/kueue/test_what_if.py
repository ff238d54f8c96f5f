import pytest

from dashboard.demo import kueue as k
from scheduling.integrations.kueue.local_queue import LOCAL_QUEUES
from tests.drain.builders import app, ask, usage
from tests.drain.test_move import moved
from tests.fit.builders import node
from tests.rules.builders import read, stored


@pytest.mark.parametrize(
    ("name", "namespace", "survives"),
    [("default", "default", None), ("team", "default", True), ("default", "other", True)],
)
def test_a_queue_that_takes_pods_unasked_keeps_the_answer_from_being_yes(name, namespace, survives):
    queues = {
        LOCAL_QUEUES.name: {f"{namespace}/{name}": read(LOCAL_QUEUES, stored(k.local_queue(name, namespace=namespace)))}
    }
    here = [node("a"), app("web", "a")]
    assert moved(usage(*here), east=usage(node("b"), **queues)).survives is survives
    assert ask([*here, node("b")], **queues).survives is survives
