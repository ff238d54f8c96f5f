"""The real settings, kept away from the developer's own data folder, database and alert channels."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="schedwatch-test-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

for _name in list(os.environ):
    if _name.startswith("SCHEDWATCH_") and not _name.startswith(("SCHEDWATCH_TEST_", "SCHEDWATCH_CACHE_DIR")):
        del os.environ[_name]
os.environ["SCHEDWATCH_DATA_DIR"] = _folder
if _postgres := os.environ.get("SCHEDWATCH_TEST_DATABASE_URL"):
    os.environ["SCHEDWATCH_DATABASE_URL"] = _postgres

from dashboard.settings import *  # noqa: E402, F403
from dashboard.settings import DATABASES  # noqa: E402

# A file, so that threads each get a connection of their own, as they do in production.
DATABASES["default"]["TEST"] = {"NAME": f"test_schedwatch_{os.getpid()}" if _postgres else f"{_folder}/test.sqlite3"}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Every test comes from one address. The tests of these limits set their own.
REQUESTS_PER_10_SECONDS = PASSWORD_CHECKS_PER_MINUTE = 1_000_000
