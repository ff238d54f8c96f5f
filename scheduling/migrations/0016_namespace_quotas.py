from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0015_groups"),
    ]

    operations = [
        migrations.AddField(
            model_name="namespaceusage",
            name="quotas",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="namespaceusage",
            name="quota_percent",
            field=models.FloatField(blank=True, null=True),
        ),
    ]
