"""What a cluster's API server does to a pod before the scheduler sees it. `steps.py` lists the modules in order."""
