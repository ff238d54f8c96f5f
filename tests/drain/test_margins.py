"""The proof that skips trials must never call a scenario safe in which a trial fails."""

from collections import Counter
from random import Random

from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.what_if.margins import Margins
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.successors import Successors
from tests.drain.builders import app, usage
from tests.fit.builders import HOST, ZONE, apart, node, port, spread, term, together


def random_state(chance):
    names = [f"n{number}" for number in range(6)]
    objects = [node(name, cpu=chance.choice("468"), zone=str(number % 3)) for number, name in enumerate(names)]
    for number in range(chance.randint(3, 7)):
        own, first = f"app{number}", "app0"
        rules = [apart(term(HOST, own)), apart(term(HOST, first)), apart(term(ZONE, own)), together(term(ZONE, first))]
        rules += [
            spread(ZONE, **term(ZONE, own)),
            spread(HOST, **term(HOST, own)),
            port(),
            {"nodeSelector": {ZONE: "0"}},
            *[{}] * 8,
        ]
        on = " ".join(chance.sample(names, chance.randint(1, 4)))
        objects.append(app(own, on, chance.choice(["250m", "1", "2"]), **chance.choice(rules)))
    return ClusterState(usage(*objects), only_usable_nodes=True)


def test_what_is_proved_safe_survives_every_trial():
    seen = Counter()
    for seed in range(25):
        chance = Random(seed)
        state = random_state(chance)
        margins, successors = Margins(state), Successors(state)
        for count in (1, 1, 2, 2):
            positions = chance.sample(range(6), count)
            scenario = Scenario(state=state, successors=successors, positions=positions, lose=chance.random() < 0.5)
            seen[safe := margins.is_safe(scenario)] += 1
            assert Margins(state, scenario.play(0, quick=True)).is_safe(scenario) <= safe, (seed, positions)
            assert not (safe and any(scenario.play(trial).fails for trial in range(5))), (seed, positions)
    assert min(seen[True], seen[False]) >= 20
