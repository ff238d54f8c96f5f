"""Whether a cluster has members, hubs or open actions. Most have none, and their polls then skip several queries."""

from typing import NamedTuple

from django.db import connection

from scheduling.models import Cluster, Outcome

# In SQL, since building three querysets would be a quarter of a small cluster's poll.
_QUERY = """
SELECT EXISTS (SELECT 1 FROM scheduling_member WHERE hub_id = %s),
       EXISTS (SELECT 1 FROM scheduling_member WHERE cluster_id = %s),
       EXISTS (SELECT 1 FROM scheduling_action JOIN scheduling_event ON id = event_ptr_id
               WHERE target_id = %s AND outcome = %s)
"""


class RelatedRows(NamedTuple):
    has_members: bool
    is_member: bool
    has_open_actions: bool


def related_rows(cluster: Cluster) -> RelatedRows:
    with connection.cursor() as cursor:
        cursor.execute(_QUERY, [cluster.pk, cluster.duplicate_of_id or cluster.pk, cluster.pk, Outcome.PENDING.value])
        return RelatedRows(*map(bool, cursor.fetchone()))
