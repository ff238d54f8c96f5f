from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from dashboard.api import about
from dashboard.api.resources import (
    accounts,
    alerts,
    clusters,
    findings,
    fit,
    fleet,
    history,
    incidents,
    members,
    namespaces,
    nodes,
    overrides,
    policy,
    policy_file,
    pools,
    queues,
    reservations,
    what_if,
)

router = SimpleRouter()
router.register("clusters", clusters.ClusterViewSet, "cluster")
router.register("nodes", nodes.NodeViewSet, "node")
router.register("pools", pools.PoolViewSet, "pool")
router.register("namespaces", namespaces.NamespaceViewSet, "namespace")
router.register("reservations", reservations.ReservationViewSet, "reservation")
router.register("findings", findings.FindingViewSet, "finding")
router.register("pending", fit.PendingViewSet, "pending")
router.register("queues", queues.QueueViewSet, "queue")
router.register("actions", history.ActionViewSet, "action")
router.register("history", history.HistoryViewSet, "event")
router.register("incidents", incidents.IncidentViewSet, "incident")
router.register("overrides", overrides.OverrideViewSet, "override")
router.register("alerts", alerts.AlertViewSet, "alert")
router.register("members", members.MemberViewSet, "member")
router.register("users", accounts.UserViewSet, "user")
router.register("tokens", accounts.TokenViewSet, "token")

app_name = "api"
urlpatterns = [
    *router.urls,
    path("fleet/", fleet.FleetView.as_view(), name="fleet"),
    path("availability/", incidents.AvailabilityView.as_view(), name="availability"),
    path("policy/", policy.PolicyView.as_view(), name="policy"),
    path("policy/export/", policy_file.ExportView.as_view(), name="export_policy"),
    path("policy/diff/", policy_file.DiffView.as_view(), name="diff_policy"),
    path("policy/apply/", policy_file.ApplyView.as_view(), name="apply_policy"),
    path("fit/", fit.FitView.as_view(), name="fit"),
    path("what-if/", what_if.WhatIfView.as_view(), name="what_if"),
    path("schema/", about.SchemaView.as_view(), name="schema"),
    path("docs/", about.docs, name="docs"),
    re_path("", about.not_found),
]
