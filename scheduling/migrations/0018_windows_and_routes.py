from typing import Any

from django.db import migrations, models
from django.utils import timezone


def leave_the_past_unrecorded(apps: Any, schema_editor: Any) -> None:
    overrides = apps.get_model("scheduling", "Override").objects.using(schema_editor.connection.alias)
    overrides.filter(expires_at__lte=timezone.now()).update(expiry_recorded=True)


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0017_queues"),
    ]

    operations = [
        migrations.CreateModel(
            name="Route",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.TextField(blank=True)),
                ("kinds", models.JSONField(blank=True, default=list)),
                ("channels", models.JSONField(blank=True, default=list)),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.CreateModel(
            name="Window",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(unique=True)),
                ("group", models.TextField(blank=True)),
                ("cron", models.TextField()),
                ("timezone", models.TextField(default="UTC")),
                ("minutes", models.IntegerField()),
                ("overrides", models.JSONField(blank=True, default=list)),
            ],
            options={
                "ordering": ("pk",),
            },
        ),
        migrations.AddField(
            model_name="override",
            name="expiry_recorded",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="override",
            name="start_recorded",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="override",
            name="starts_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="override",
            name="window",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="reservation",
            name="idle",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="reservation",
            name="leaked_percent",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="reservation",
            name="requested",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AlterField(
            model_name="channel",
            name="audience",
            field=models.TextField(),
        ),
        migrations.AddIndex(
            model_name="override",
            index=models.Index(fields=["cluster", "expires_at"], name="scheduling__cluster_23cbd9_idx"),
        ),
        migrations.AddIndex(
            model_name="override",
            index=models.Index(
                condition=models.Q(("ended_at", None), ("expiry_recorded", False)),
                fields=["starts_at"],
                name="unrecorded",
            ),
        ),
        migrations.RunPython(leave_the_past_unrecorded, migrations.RunPython.noop),
    ]
