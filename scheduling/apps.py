from django.apps import AppConfig
from django.conf import settings

from scheduling.kinds.common.revision import share_env_key


class SchedulingConfig(AppConfig):
    name = "scheduling"

    def ready(self) -> None:
        share_env_key(settings.SECRET_KEY)  # `web` reads a manifest, and a worker compares it with what runs.
