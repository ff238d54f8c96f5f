from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduling', '0012_node_failure'),
    ]

    operations = [
        migrations.AddField(
            model_name='worker',
            name='shortage',
            field=models.TextField(blank=True, db_default='', default=''),
        ),
    ]
