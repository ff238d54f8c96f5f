"""The API's description of itself, and its answer to a URL that it does not have."""

from http import HTTPStatus

from django.contrib.auth.decorators import login_not_required, login_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer2
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from dashboard.accounts.models import Role
from dashboard.middleware import refuse


class SchemaView(SpectacularAPIView):
    renderer_classes = [OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer2]
    write_role = Role.VIEWER  # It takes no writes: let everyone hear that, as a 405.


# A page for people, so it sends them to sign in. "Try it out" then uses their session.
docs = login_required(SpectacularSwaggerSplitView.as_view(url_name="api:schema", template_name="api/docs.html"))


@csrf_exempt
@login_not_required
def not_found(request: HttpRequest) -> HttpResponse:
    # No redirect to the URL with a slash: clients follow one with a GET, and take its 200 for success.
    hint = "They all end with a slash."
    if request.path.endswith("/"):
        hint = "A row goes by its id, not its name. /api/v1/docs/ lists the URLs."
    return refuse(request, HTTPStatus.NOT_FOUND, f"The API has no such URL. {hint}")
