"""Apart from the rest, since a long history takes seconds to index, and the pages can read meanwhile."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0002_release_0_2")]

    operations = [
        migrations.AddIndex(
            "event", models.Index(fields=["cluster", "kind", "at"], name="scheduling__cluster_aedcae_idx")
        ),
    ]
