from scheduling.simulator.queries.fit import fit
from tests.fit.builders import ask, cluster_usage, cpu, daemon_set, deployment, node, request

BROKEN = node("broken", taints=["node.cilium.io/agent-not-ready:NoSchedule"])
ANY_TAINT = {"tolerations": [{"operator": "Exists"}]}


def test_room_on_a_node_that_starts_no_pods_is_no_room():
    answer = fit(cluster_usage(node("a")).with_not_starting({"a"}), request(deployment()))
    assert (answer.fits, answer.replicas) == (False, 0)
    assert "not starting pods" in answer.reasons[0]


def test_tolerating_a_failure_taint_gains_no_room():
    answer = ask([node("a"), BROKEN], deployment(replicas=2, **cpu("3"), **ANY_TAINT))
    assert (answer.fits, answer.replicas) == (False, 1)


def test_it_is_no_sure_yes_while_the_scheduler_may_pick_such_a_node():
    answer = fit(cluster_usage(node("a"), node("b")).with_not_starting({"a"}), request(deployment()))
    assert (answer.fits, answer.nodes) == (None, ("b",))
    assert "would not run it: a." in answer.reasons[0]


def test_a_broken_node_that_the_scheduler_avoids_leaves_a_yes():
    assert ask([node("a"), BROKEN], deployment()).fits is True


def test_a_daemon_set_still_goes_to_a_node_that_it_may_mend():
    assert ask([BROKEN], daemon_set(**ANY_TAINT)).fits is True
