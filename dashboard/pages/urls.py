"""Every page needs a signed-in user. Those that change something name the role that they need."""

from django.urls import path
from django.views.decorators.http import require_http_methods, require_safe
from django.views.generic import TemplateView

from dashboard.accounts.models import Role
from dashboard.accounts.roles import View, role_required
from dashboard.pages import (
    actions,
    alerts,
    cluster,
    findings,
    fit,
    fleet,
    forgetting,
    history,
    incidents,
    losses,
    members,
    modes,
    namespaces,
    nodes,
    outcomes,
    overrides,
    pending,
    policy,
    policy_file,
    pools,
    queues,
    reservations,
    what_if,
)
from dashboard.pages.lists import list_view
from scheduling.rbac.connecting import CONNECT_STEPS


def _dialog(role: str, view: View) -> View:
    return role_required(role)(require_http_methods(["GET", "HEAD", "POST"])(view))


_connect = TemplateView.as_view(template_name="settings/connect.html", extra_context={"steps": CONNECT_STEPS})

urlpatterns = [
    path("", list_view(fleet.FLEET), name="fleet"),
    path("pulse/", TemplateView.as_view(template_name="pulse.html"), name="pulse"),
    path("clusters/<int:pk>/", cluster.cluster_page, name="cluster"),
    path("capacity/", list_view(fleet.CAPACITY), name="capacity"),
    path("capacity/pools/", list_view(pools.POOLS), name="pools"),
    path("capacity/namespaces/", list_view(namespaces.NAMESPACES), name="namespaces"),
    path("nodes/", list_view(nodes.NODES), name="nodes"),
    path("nodes/<int:pk>/", nodes.node_page, name="node"),
    path("reservations/", list_view(reservations.RESERVATIONS), name="reservations"),
    path("findings/", list_view(findings.FINDINGS), name="findings"),
    path("pending/", list_view(pending.PENDING), name="pending"),
    path("pending/<int:pk>/", pending.group_page, name="pending_group"),
    path("pending/<int:pk>/elsewhere/", pending.elsewhere, name="elsewhere"),
    path("queues/", list_view(queues.QUEUES), name="queues"),
    path("fit/", fit.fit_page, name="fit"),
    path("what-if/", what_if.what_if_page, name="what_if"),
    path("incidents/", list_view(incidents.INCIDENTS), name="incidents"),
    path("incidents/<int:pk>/", incidents.incident_page, name="incident"),
    path("incidents/availability/", incidents.availability_page, name="availability"),
    path("history/", list_view(history.HISTORY), name="history"),
    path("history/<int:pk>/", history.event_page, name="event"),
    path("overrides/", list_view(overrides.OVERRIDES), name="overrides"),
    path("alerts/", list_view(alerts.ALERTS), name="alerts"),
    path("settings/", require_safe(policy.policy_page), name="policy"),
    path("settings/groups/", require_safe(policy_file.groups_page), name="groups"),
    path("settings/policy.yaml", require_safe(policy_file.download), name="export_policy"),
    path("settings/modes/", list_view(modes.MODES), name="modes"),
    path("settings/links/", list_view(members.LINKS), name="links"),
    path("settings/connect/", _connect, name="connect"),
    # Manual actions
    path("clusters/<int:pk>/override/<slug:kind>/", _dialog(Role.OPERATOR, actions.place_override), name="override"),
    path("clusters/<int:pk>/delete/", _dialog(Role.OPERATOR, actions.delete), name="delete"),
    path("clusters/<int:pk>/recalculate/", _dialog(Role.OPERATOR, actions.recalculate), name="recalculate"),
    path("clusters/<int:pk>/dismiss/", _dialog(Role.OPERATOR, losses.dismiss), name="dismiss"),
    path("clusters/<int:pk>/forget/", _dialog(Role.ADMIN, forgetting.forget), name="forget"),
    path("clusters/<int:pk>/labels/", _dialog(Role.ADMIN, modes.change_labels), name="change_labels"),
    path("overrides/<int:pk>/end/", _dialog(Role.OPERATOR, actions.end_override), name="end_override"),
    path("alerts/test/", _dialog(Role.OPERATOR, alerts.send_test), name="test_alert"),
    path("pause/", _dialog(Role.OPERATOR, actions.set_paused), {"paused": True}, name="pause"),
    path("resume/", _dialog(Role.OPERATOR, actions.set_paused), {"paused": False}, name="resume"),
    path("settings/policy/", _dialog(Role.ADMIN, policy.policy_page), name="change_policy"),
    path("settings/groups/edit/", _dialog(Role.ADMIN, policy_file.edit), name="edit_policy"),
    path("settings/modes/change/", _dialog(Role.ADMIN, modes.change_modes), name="change_modes"),
    path("settings/links/<int:pk>/", _dialog(Role.ADMIN, members.change_link), name="change_link"),
    path("settings/links/<int:pk>/lift/", _dialog(Role.ADMIN, actions.lift_taint), name="lift_taint"),
    # What came of them
    path("history/<int:pk>/outcome/", require_safe(outcomes.action_outcome), name="action_outcome"),
    path("overrides/<int:pk>/outcome/", require_safe(outcomes.override_outcome), name="override_outcome"),
    path("clusters/<int:pk>/recalculated/", require_safe(outcomes.recalculate_outcome), name="recalculate_outcome"),
    path("alerts/<int:pk>/outcome/", require_safe(alerts.alert_outcome), name="alert_outcome"),
    path("pause/outcome/", require_safe(outcomes.pause_outcome), name="pause_outcome"),
    path("settings/saved/", require_safe(outcomes.saved), {"changed": True}, name="saved"),
    path("settings/unchanged/", require_safe(outcomes.saved), {"changed": False}, name="unchanged"),
    path("settings/links/<int:pk>/outcome/", require_safe(outcomes.link_outcome), name="link_outcome"),
]
