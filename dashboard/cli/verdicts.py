"""How the commands that simulate give a yes, a no and "we cannot tell"."""

EXIT_STATUSES = {True: 0, False: 1, None: 3}  # 2 is bad input.
HEADINGS = {True: "YES", False: "NO", None: "UNKNOWN"}
