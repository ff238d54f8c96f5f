"""The list of hub members, and the dialog that links one to a cluster or picks its taint's effect."""

from typing import Any

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from dashboard import filters
from dashboard.pages.dialogs import Confirmation, confirm
from dashboard.pages.export import fields
from dashboard.pages.forms import OptionalReasonForm, changed, posted
from dashboard.pages.links import url
from dashboard.pages.lists import ListPage
from dashboard.services.members import change_member, merge_warning
from scheduling.models import Cluster, Member

LINKS = ListPage(
    name="links",
    noun="member",
    rows=filters.members,
    filters=filters.MemberFilter,
    menus=("flavor", "tainted"),
    csv=fields("hub", "flavor", "namespace", "name", "cluster", "linked_by", "ambiguity", "tainted", "effect"),
)


class LinkForm(OptionalReasonForm):
    template_name = "settings/link_fields.html"

    chosen_cluster = forms.ModelChoiceField(
        Cluster.objects.none(),
        label="Cluster",
        required=False,
        show_hidden_initial=True,
        empty_label="Match by uid, server URL or name",
        help_text="That cluster's state and taint mode then decide whether this member is tainted.",
    )

    def __init__(self, data: Any, member: Member) -> None:
        super().__init__(data, initial={"chosen_cluster": member.chosen_cluster_id, "chosen_effect": member.effect})
        # Without the present choice in the menu, any save would drop a link to a cluster whose context has gone.
        linkable = Q(has_context=True, duplicate_of=None) | Q(pk=member.chosen_cluster_id or 0)
        menu: Any = self.fields["chosen_cluster"]
        menu.queryset = Cluster.objects.filter(linkable).only("name", "has_context", "duplicate_of")
        effects = list(member.hub_type.effects.items())
        self.fields["chosen_effect"] = forms.ChoiceField(
            label="Effect of our taint", choices=effects, show_hidden_initial=True
        )


def change_link(request: HttpRequest, pk: int) -> HttpResponse:
    member = get_object_or_404(Member, pk=pk)
    form = LinkForm(posted(request), member)

    def act(actor: str, reason: str, **_: Any) -> str:
        changes = changed(form)
        if changes.get("chosen_effect") == member.hub_type.default_effect:
            changes["chosen_effect"] = ""
        saved = change_member(member, changes, actor=actor, reason=reason)
        return url("link_outcome", pk) if saved else url("unchanged")

    lines = [
        f"Our taint is on at the hub, with the effect {effect}. Changing the cluster lifts it, unless the new cluster "
        "calls for it too. While writes are paused, the lift waits. A new effect reaches the hub only if the cluster's "
        "taint mode allows the write."
        for effect in member.our_effects[:1]
    ]
    if member.cluster and member.cluster.is_stand_in:
        lines.append(merge_warning(member.cluster))
    confirmation = Confirmation(
        f"Member {member}", "Save link", lines, f"Of the {member.hub_type.title} hub {member.hub}"
    )
    return confirm(request, confirmation, form, act)
