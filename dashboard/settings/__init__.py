"""Django's settings. docs/settings.md lists the environment variables that change them."""

from pathlib import Path

from dashboard.folders import data_dir
from dashboard.settings import environment
from dashboard.settings.api import REST_FRAMEWORK as REST_FRAMEWORK
from dashboard.settings.api import SPECTACULAR_SETTINGS as SPECTACULAR_SETTINGS
from dashboard.settings.logs import LOGGING as LOGGING
from dashboard.settings.security import *  # noqa: F403
from dashboard.settings.signin import *  # noqa: F403

DATA_DIR = data_dir()
DATABASES = {"default": environment.database()}
REDIS_URL = environment.url("REDIS_URL", "redis", "rediss")
ALERT_URLS = environment.text("ALERT_URLS").split()
NOTICE_URLS = environment.text("NOTICE_URLS").split()
CHANNEL_URLS = environment.channels()

DEBUG = False
USE_TZ = True
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "dashboard.urls"
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10_000}}}

INSTALLED_APPS = [
    "scheduling",
    "dashboard",
    "dashboard.accounts",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "bootstrap",
    "csp",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "dashboard.middleware.limit_requests",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "dashboard.middleware.HostCheckMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.middleware.DatabaseDownMiddleware",
    "dashboard.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "axes.middleware.AxesMiddleware",
]

# A wheel carries the templates inside the package; a checkout has them at its root.
_PACKAGED_TEMPLATES = Path(__file__).parents[1] / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_PACKAGED_TEMPLATES if _PACKAGED_TEMPLATES.is_dir() else Path(__file__).parents[2] / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "dashboard.pages.context.console",
            ],
        },
    },
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
