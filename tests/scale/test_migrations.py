import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection

pytestmark = [pytest.mark.both_databases, pytest.mark.django_db(transaction=True)]


@pytest.mark.slow
def test_migrations_go_down_and_up_and_give_each_model_its_columns():
    models = [model for label in ("scheduling", "accounts") for model in apps.get_app_config(label).get_models()]
    try:
        for label in ("scheduling", "accounts"):
            call_command("migrate", label, "zero", verbosity=0)
        assert not {model._meta.db_table for model in models} & set(connection.introspection.table_names())
    finally:
        call_command("migrate", verbosity=0)

    with connection.cursor() as cursor:
        for model in models:
            columns = connection.introspection.get_table_description(cursor, model._meta.db_table)
            fields = model._meta.concrete_model._meta.local_concrete_fields
            assert {column.name for column in columns} == {field.column for field in fields}
