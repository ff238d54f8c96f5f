"""The tables of 0.2.0. The pods of 0.1.0 go on using the database while Helm rolls, so:

- Each new column is nullable or has a default in the database, and none is removed.
- Findings and pending groups move to new tables, since those pods fail on a kind or a cause that they do not know. The old
  tables stay for them, without their foreign keys, as we no longer empty them.
"""

import re
import time
from typing import Any

import django.core.validators
import django.utils.timezone
from django.core.management.color import no_style
from django.db import OperationalError, migrations, models, transaction
from django.db.models import F
from psycopg.errors import QueryCanceled

import scheduling.installed

_LOCK_FOR_SECONDS = 120
_FINDING = (
    'id, cluster_id, "group", kind, subject, namespace, name, uid, detail, since, deletable, protected, held_back'
)
_GROUP = "id, cluster_id, key, namespace, name, cause, sentence, count, oldest, explanation"
_COPIES = (
    f"INSERT INTO scheduling_open_finding ({_FINDING}) SELECT {_FINDING} FROM scheduling_finding",
    f"""
    INSERT INTO scheduling_pending ({_GROUP}, workload, stage, search_text, progress)
    SELECT
        {_GROUP}, REPLACE(name, ' and others like it', ''),
        CASE cause WHEN 'gated' THEN 'queued' ELSE 'not_scheduled' END, '', ''
    FROM scheduling_pendinggroup
    """,
)


def lock_every_table(apps: Any, schema_editor: Any) -> None:
    """Taken one by one, the locks would deadlock with a poll or a request that takes them in another order.

    PostgreSQL ends one side of a deadlock after a second. We let go of everything before that, and try again.
    """
    connection = schema_editor.connection
    if connection.vendor != "postgresql":
        return
    tables = {model._meta.db_table for model in apps.get_app_config("scheduling").get_models()}
    in_order = sorted(tables, key=lambda table: (table != "scheduling_cluster", table))  # A poll starts with that one.
    deadline = time.monotonic() + _LOCK_FOR_SECONDS
    while True:
        try:
            with transaction.atomic(connection.alias), connection.cursor() as cursor:
                cursor.execute("SET LOCAL statement_timeout = '500ms'")
                cursor.execute(f"LOCK TABLE {', '.join(in_order)}")
                cursor.execute("SET LOCAL statement_timeout = DEFAULT")
            return
        except OperationalError as error:
            if not isinstance(error.__cause__, QueryCanceled):
                raise
        if time.monotonic() > deadline:
            raise OperationalError(
                f"another session, such as a backup, has kept the tables in use for {_LOCK_FOR_SECONDS} s. "
                "Nothing was changed: try again when it has ended."
            )
        time.sleep(0.5)


def stored(apps: Any, schema_editor: Any, model: str) -> Any:
    """`restore` migrates the backup, which is not the default database."""
    return apps.get_model("scheduling", model).objects.using(schema_editor.connection.alias)


def copy_to_new_tables(apps: Any, schema_editor: Any) -> None:
    moved = [apps.get_model("scheduling", name) for name in ("Finding", "PendingGroup")]
    for statement in (*_COPIES, *schema_editor.connection.ops.sequence_reset_sql(no_style(), moved)):
        schema_editor.execute(statement)


def empty_old_tables(apps: Any, schema_editor: Any) -> None:
    """Their rows are out of date, and some may name a deleted cluster, which the foreign key would refuse."""
    schema_editor.execute("DELETE FROM scheduling_finding")
    schema_editor.execute("DELETE FROM scheduling_pendinggroup")


def add_codes(apps: Any, schema_editor: Any) -> None:
    """Gives codes to what 0.1.0 knew only by its wording, so that nothing is taken for new and paged again."""
    actions = stored(apps, schema_editor, "Action")
    capped = actions.filter(capped=True)
    for code, rows in {
        "delete_cap": capped.filter(kind__startswith="delete"),
        "taint_cap": capped.filter(kind="taint"),
        "last_member": capped.filter(reason__contains="last untainted member"),
        "server_error": actions.filter(outcome="pending").exclude(reason=F("motive")),
    }.items():
        stored(apps, schema_editor, "Event").filter(pk__in=rows.values("pk")).update(code=code)

    for cluster in stored(apps, schema_editor, "Cluster").only("checks", "old_losses"):
        if lost := [check for check in cluster.checks if check["name"] == "Coverage"]:
            for check in lost:
                zone = re.fullmatch(r"Every node in zone (.+) is not Ready or under pressure\.", check["detail"])
                check["code"], check["subject"] = ("zone_lost", zone[1]) if zone else ("gpus_lost", "")
            cluster.losses = cluster.old_losses
            cluster.save(update_fields=["checks", "losses"])


def leave_past_expiries_unrecorded(apps: Any, schema_editor: Any) -> None:
    expired = stored(apps, schema_editor, "Override").filter(expires_at__lte=django.utils.timezone.now())
    expired.update(expiry_recorded=True)


def leave_table_behind(model: str, related_name: str) -> list[Any]:
    cluster = models.ForeignKey(
        "scheduling.cluster", models.CASCADE, related_name=related_name, db_constraint=False, db_index=False
    )
    return [
        migrations.AlterField(model, "cluster", cluster),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel(model)]),
    ]


class Migration(migrations.Migration):
    dependencies = [("scheduling", "0001_initial")]

    operations = [
        migrations.RunPython(lock_every_table, migrations.RunPython.noop),
        *leave_table_behind("Finding", "findings"),
        *leave_table_behind("PendingGroup", "pending_groups"),
        # The table and the column keep their names, so none of these four changes the database.
        migrations.AlterModelTable("chore", "scheduling_chore"),
        migrations.RenameModel("Chore", "PeriodicTask"),
        migrations.AlterField("cluster", "losses", models.JSONField(db_column="losses", default=list)),
        migrations.RenameField("cluster", "losses", "old_losses"),
        migrations.AddField(
            "cluster", "losses", models.JSONField(db_column="loss_details", db_default=[], default=list)
        ),
        migrations.AddField("alert", "code", models.TextField(blank=True, db_default="", default="")),
        migrations.AlterField(
            "alert",
            "kind",
            models.TextField(
                choices=[
                    ("not_ready", "Not ready"),
                    ("unknown", "Unknown"),
                    ("cannot_see", "Cannot see"),
                    ("loss", "Loss"),
                    ("leak", "Leak"),
                    ("action_failed", "Action failed"),
                    ("capped", "Capped"),
                    ("recovered", "Recovered"),
                    ("action_done", "Action done"),
                    ("override_ending", "Override ending"),
                    ("waiting", "Waiting"),
                    ("headroom", "Headroom"),
                    ("test", "Test"),
                ]
            ),
        ),
        migrations.AlterField("channel", "audience", models.TextField()),
        migrations.AddField("cluster", "access_asked_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("cluster", "group", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("cluster", "is_new", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("cluster", "labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "missing_gpus", models.BigIntegerField(db_default=0, default=0)),
        migrations.AddField("cluster", "mode_sources", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "own_labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("cluster", "time_to_schedule", models.JSONField(blank=True, null=True)),
        migrations.AddField("cluster", "time_to_start", models.JSONField(blank=True, null=True)),
        migrations.AddField("event", "code", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("member", "cluster_uid", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("member", "labels", models.JSONField(blank=True, db_default={}, default=dict)),
        migrations.AddField("member", "subgroup_subscriptions", models.JSONField(db_default=[], default=list)),
        migrations.AlterField("member", "flavor", models.TextField(choices=scheduling.installed.hub_type_choices)),
        migrations.AddField("namespaceusage", "quota_percent", models.FloatField(blank=True, null=True)),
        migrations.AddField("namespaceusage", "quotas", models.JSONField(blank=True, null=True)),
        migrations.AddField("node", "failure", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("node", "hostname", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("node", "missing_gpus", models.BigIntegerField(db_default=0, default=0)),
        migrations.AddField("override", "ended_while_well", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("override", "expiry_recorded", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("override", "start_recorded", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("override", "starts_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("override", "window", models.TextField(blank=True, db_default="", default="")),
        migrations.AddIndex(
            "override", models.Index(fields=["cluster", "expires_at"], name="scheduling__cluster_23cbd9_idx")
        ),
        migrations.AddIndex(
            "override",
            models.Index(
                condition=models.Q(("ended_at", None), ("expiry_recorded", False)),
                fields=["starts_at"],
                name="unrecorded",
            ),
        ),
        migrations.AddField(
            "policy",
            "stalled_after_seconds",
            models.IntegerField(
                db_default=120,
                default=120,
                help_text="Signs that pods are not created, scheduled or started count once they have stood for this long.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(604800),
                ],
                verbose_name="stalled after (seconds)",
            ),
        ),
        migrations.AddField(
            "policy", "stored_groups", models.JSONField(blank=True, db_default=[], default=list, editable=False)
        ),
        migrations.AddField(
            "policy",
            "waiting_after_seconds",
            models.IntegerField(
                db_default=900,
                default=900,
                help_text="A workload that has waited under Pending for this long raises a notice.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(604800),
                ],
                verbose_name="notice of a wait after (seconds)",
            ),
        ),
        migrations.AlterField(
            "policy",
            "min_ready_percent",
            models.IntegerField(
                default=50,
                help_text="With fewer of its uncordoned nodes usable, a cluster is not ready.",
                validators=[django.core.validators.MinValueValidator(0), django.core.validators.MaxValueValidator(100)],
                verbose_name="least share of usable nodes (%)",
            ),
        ),
        migrations.AlterField(
            "policy",
            "taint_after_seconds",
            models.IntegerField(
                default=180,
                help_text="A cluster's taint is due once it is not ready for this long.",
                validators=[
                    django.core.validators.MinValueValidator(0),
                    django.core.validators.MaxValueValidator(604800),
                ],
                verbose_name="taint after (seconds)",
            ),
        ),
        migrations.AddField("reservation", "expiry_unknown", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("reservation", "finalizers", models.JSONField(db_default=[], default=list)),
        migrations.AddField("reservation", "idle", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("reservation", "leaked_percent", models.FloatField(db_default=0, default=0)),
        migrations.AddField("reservation", "requested", models.JSONField(db_default={}, default=dict)),
        migrations.AddField("reservation", "terminating", models.BooleanField(db_default=False, default=False)),
        migrations.RemoveIndex("usagesample", "scheduling__step_b79d0b_idx"),
        migrations.AddField("usagesample", "free", models.JSONField(blank=True, null=True)),
        migrations.AddField("usagesample", "nodes", models.JSONField(blank=True, null=True)),
        migrations.AddField("usagesample", "time_to_schedule", models.JSONField(blank=True, null=True)),
        migrations.AddField("usagesample", "time_to_start", models.JSONField(blank=True, null=True)),
        migrations.AddField("usagesample", "waiting", models.JSONField(blank=True, null=True)),
        migrations.AlterField("usagesample", "step", models.IntegerField(default=60)),
        migrations.AddField("worker", "poll_delay_seconds", models.FloatField(db_default=0, default=0)),
        migrations.AddField("worker", "shortage", models.TextField(blank=True, db_default="", default="")),
        migrations.CreateModel(
            name="Finding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=models.CASCADE, related_name="findings", to="scheduling.cluster"
                    ),
                ),
                ("group", models.TextField()),
                ("kind", models.TextField(choices=scheduling.installed.finding_kind_choices)),
                ("subject", models.TextField()),
                ("namespace", models.TextField(blank=True)),
                ("name", models.TextField()),
                ("uid", models.TextField(blank=True)),
                ("detail", models.TextField()),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
                ("deletable", models.BooleanField(default=False)),
                ("protected", models.BooleanField(default=False)),
                ("held_back", models.TextField(blank=True)),
                ("objections", models.JSONField(blank=True, null=True)),
            ],
            options={
                "db_table": "scheduling_open_finding",
                "ordering": ("since", "pk"),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "group", "kind", "subject", "namespace", "name", "uid"),
                        name="one_row_an_open_finding",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="GateChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="gate_changes",
                        to="scheduling.cluster",
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("accepting_work", models.BooleanField(null=True)),
                ("open_seconds", models.FloatField(default=0)),
                ("closed_seconds", models.FloatField(default=0)),
            ],
            options={
                "ordering": ("-at", "-pk"),
                "indexes": [models.Index(fields=["cluster", "at", "id"], name="scheduling__cluster_9c4582_idx")],
            },
        ),
        migrations.CreateModel(
            name="GateRound",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="incidents",
                        to="scheduling.cluster",
                    ),
                ),
                (
                    "state",
                    models.TextField(
                        choices=[("not_ready", "Not ready"), ("unknown", "Unknown"), ("degraded", "Degraded")]
                    ),
                ),
                ("cause", models.TextField()),
                ("code", models.TextField(blank=True)),
                ("began_at", models.DateTimeField()),
                ("noticed_at", models.DateTimeField()),
                ("gate_closed_at", models.DateTimeField(blank=True, null=True)),
                ("gate_opened_at", models.DateTimeField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("end_unseen", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ("-began_at", "-pk"),
                "indexes": [
                    models.Index(fields=["began_at", "ended_at"], name="scheduling__began_a_d71b54_idx"),
                    models.Index(fields=["ended_at", "began_at"], name="scheduling__ended_a_207f13_idx"),
                    models.Index(fields=["cluster", "began_at"], name="scheduling__cluster_1251f5_idx"),
                ],
            },
        ),
        migrations.CreateModel(
            name="PendingGroup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="pending_groups",
                        to="scheduling.cluster",
                    ),
                ),
                ("key", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("workload", models.TextField()),
                ("stage", models.TextField(default="not_scheduled")),
                ("cause", models.TextField()),
                ("queue", models.TextField(blank=True, db_default="", default="")),
                ("sentence", models.TextField()),
                ("count", models.IntegerField()),
                ("oldest", models.DateTimeField()),
                ("explanation", models.JSONField()),
                ("search_text", models.TextField(blank=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("progress", models.TextField(blank=True)),
                ("progress_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "db_table": "scheduling_pending",
                "ordering": ("-count", "pk"),
                "indexes": [
                    models.Index(condition=models.Q(("ended_at", None)), fields=["cluster"], name="still_waiting")
                ],
                "constraints": [models.UniqueConstraint(fields=("cluster", "stage", "key"), name="one_row_a_wait")],
            },
        ),
        migrations.CreateModel(
            name="PolicyDiff",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        on_delete=models.CASCADE,
                        primary_key=True,
                        related_name="policy_diff",
                        serialize=False,
                        to="scheduling.event",
                    ),
                ),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Pool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=models.CASCADE, related_name="pools", to="scheduling.cluster"
                    ),
                ),
                ("name", models.TextField(blank=True)),
                ("selector", models.TextField(blank=True)),
                ("node_count", models.IntegerField(default=0)),
                ("allocatable", models.JSONField(default=dict)),
                ("used", models.JSONField(default=dict)),
                ("reserved", models.JSONField(default=dict)),
                ("free", models.JSONField(default=dict)),
                ("headroom_percent", models.FloatField(blank=True, null=True)),
                ("scarcest", models.TextField(blank=True)),
                ("days_until_full", models.IntegerField(blank=True, null=True)),
                ("trend", models.TextField(blank=True)),
                ("warning_code", models.TextField(blank=True)),
                ("warning", models.TextField(blank=True)),
                ("samples", models.JSONField(default=dict)),
            ],
            options={
                "ordering": ("cluster_id", "name"),
                "constraints": [models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_pool")],
            },
        ),
        migrations.CreateModel(
            name="Queue",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="queues",
                        to="scheduling.cluster",
                    ),
                ),
                ("system", models.TextField()),
                ("name", models.TextField()),
                ("cohort", models.TextField(blank=True)),
                ("state", models.TextField()),
                ("problem", models.TextField(blank=True)),
                ("waiting", models.IntegerField(default=0)),
                ("inadmissible", models.IntegerField(default=0)),
                ("admitted", models.IntegerField(default=0)),
                ("oldest", models.DateTimeField(blank=True, null=True)),
                ("quotas", models.JSONField(default=list)),
            ],
            options={
                "ordering": ("-waiting", "name", "pk"),
                "constraints": [models.UniqueConstraint(fields=("cluster", "system", "name"), name="one_row_a_queue")],
            },
        ),
        migrations.CreateModel(
            name="Route",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("group", models.TextField(blank=True)),
                ("kinds", models.JSONField(blank=True, default=list)),
                ("channels", models.JSONField(blank=True, default=list)),
            ],
            options={"ordering": ("pk",)},
        ),
        migrations.CreateModel(
            name="SampleBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.CASCADE,
                        related_name="sample_blocks",
                        to="scheduling.cluster",
                    ),
                ),
                ("step", models.IntegerField()),
                ("start", models.DateTimeField()),
                ("packed", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["step", "start"], name="scheduling__step_f26050_idx")],
                "constraints": [models.UniqueConstraint(fields=("cluster", "step", "start"), name="one_row_a_block")],
            },
        ),
        migrations.CreateModel(
            name="SearchDigest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("block", models.BigIntegerField(db_index=True)),
                ("category", models.TextField()),
                ("outcome", models.TextField(blank=True)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Survival",
            fields=[
                (
                    "cluster",
                    models.OneToOneField(
                        on_delete=models.CASCADE,
                        primary_key=True,
                        related_name="survival",
                        serialize=False,
                        to="scheduling.cluster",
                    ),
                ),
                ("as_of", models.DateTimeField()),
                ("ready_node_count", models.IntegerField()),
                ("node_loss", models.BooleanField(null=True)),
                ("zone_loss", models.BooleanField(null=True)),
                ("node_details", models.JSONField()),
                ("zone_details", models.JSONField()),
            ],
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
            options={"ordering": ("pk",)},
        ),
        migrations.RunPython(copy_to_new_tables, empty_old_tables),
        migrations.RunPython(add_codes, migrations.RunPython.noop),
        migrations.RunPython(leave_past_expiries_unrecorded, migrations.RunPython.noop),
    ]
