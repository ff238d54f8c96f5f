from tests.simulations.conftest import api, fleet, signed_in

__all__ = ["api", "fleet", "signed_in"]
