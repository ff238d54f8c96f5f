"""The Fit page in Chromium."""

import pytest
import yaml
from django.conf import settings
from playwright.sync_api import expect

from scheduling.models import Policy
from tests.fit.builders import deployment
from tests.manifests.charts import chart

pytestmark = [pytest.mark.real, pytest.mark.django_db(transaction=True)]

WEB = yaml.safe_dump(deployment(replicas=2))


@pytest.fixture
def fit_page(page, live_server, fleet, signed_in):
    Policy(pk=1, poll_seconds=3600).save()  # Nothing polls here, and the rows must stay fresh.
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": signed_in.cookies[name].value, "url": live_server.url}])
    page.goto(f"{live_server.url}/fit/")
    return page


def test_it_keeps_what_was_pasted(fit_page):
    text, answer = fit_page.get_by_label("Paste it"), fit_page.locator("#answer")
    text.fill(WEB)
    fit_page.get_by_label("Every chosen cluster").check()
    fit_page.click("#ask-manifest")
    expect(answer).to_contain_text("All 2 replicas")
    expect(fit_page.locator("#everywhere")).to_contain_text("Yes")

    answer.get_by_role("link", name="a", exact=True).click()
    fit_page.wait_for_url("**/clusters/**")
    fit_page.go_back()
    expect(text).to_have_value(WEB)

    fit_page.get_by_label("CPU").fill("two")
    fit_page.click("#ask-size")
    expect(fit_page.locator("#id_cpu_error")).to_contain_text("is not a quantity")
    fit_page.get_by_label("CPU").fill("100")
    fit_page.click("#ask-size")
    expect(answer).to_contain_text("0 of 3 clusters")
    expect(text).to_have_value(WEB)


def test_files_on_a_phone(fit_page, tmp_path):
    fit_page.set_viewport_size({"width": 390, "height": 800})
    answer, file = fit_page.locator("#answer"), tmp_path / "chart.yaml"

    def send(data):
        file.write_bytes(data)
        fit_page.get_by_label("Or choose files").set_input_files(file)
        fit_page.click("#ask-manifest")

    send(chart(5_000_000))
    expect(answer.get_by_text("3 of 3 clusters")).to_be_in_viewport()
    assert answer.bounding_box()["y"] > fit_page.locator("#ask-size").bounding_box()["y"]
    assert fit_page.evaluate("document.documentElement.scrollWidth") == 390

    send(b"#" * 60 * 2**20)
    expect(answer.get_by_text("larger than the limit of 16 MiB")).to_be_in_viewport()
    expect(answer).not_to_contain_text("3 of 3 clusters")

    send(WEB.replace("replicas: 2", "replicas: two").encode())
    expect(answer).to_contain_text("chart.yaml: Line 7, document 1, spec.replicas")
