import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0014_pools_and_survival")]

    operations = [
        migrations.AddField(
            "policy", "stored_groups", models.JSONField(blank=True, db_default=[], default=list, editable=False)
        ),
        migrations.AddField("member", "labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "own_labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "group", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("cluster", "is_new", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("cluster", "mode_sources", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.CreateModel(
            name="PolicyDiff",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="policy_diff",
                        serialize=False,
                        to="scheduling.event",
                    ),
                ),
                ("text", models.TextField()),
            ],
        ),
    ]
