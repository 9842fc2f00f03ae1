"""Cross-origin requests to the API from another application's page."""

import threading
from contextlib import contextmanager
from dataclasses import replace

from werkzeug import Response
from werkzeug.serving import make_server

from humdex_services.api import app as app_module

SEARCH_SCRIPT = """async ([server, token, hum]) => {
    const headers = { Authorization: `Bearer ${token}`, "Idempotency-Key": crypto.randomUUID() };
    const body = new FormData();
    body.append("audio", new Blob([Uint8Array.from(hum, (character) => character.charCodeAt(0))]));
    try {
        const response = await fetch(`${server}/v1/queries?wait=30`, { method: "POST", body, headers });
        const [best] = (await response.json()).result.results;
        const clip = await fetch(`${server}/v1/songs/${best.id}/clip`, { headers });
        const removal = await fetch(`${server}/v1/songs/${best.id}`, { method: "DELETE", headers });
        return [best.title, clip.headers.get("Humdex-Sound"), (await removal.json()).error.code];
    } catch (error) {
        return error.message;
    }
}"""


@contextmanager
def serve_app(application):
    with make_server("127.0.0.1", 0, application, threaded=True) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.port}"
        finally:
            server.shutdown()


def test_only_an_allowed_origin_can_search(stack, page, hum_file, monkeypatch):
    jobs, jobs_class = [], app_module.JobManager
    monkeypatch.setattr(
        app_module, "JobManager", lambda settings: jobs.append(jobs_class(settings)) or jobs[-1]
    )
    blank_page = Response("<title>An app</title>", mimetype="text/html")

    def search_from_origin(origin, server):
        page.goto(origin)
        return page.evaluate(
            SEARCH_SCRIPT, [server, stack.settings.search_token, hum_file.read_bytes().decode("latin-1")]
        )

    with (
        serve_app(blank_page) as allowed_origin,
        serve_app(blank_page) as other_origin,
        serve_app(app_module.create_app(replace(stack.settings, allowed_origins=allowed_origin))) as api_url,
    ):
        try:
            assert search_from_origin(allowed_origin, api_url) == ["Ode to Joy", "tone", "forbidden"]
            assert (
                search_from_origin(other_origin, api_url)
                == search_from_origin(allowed_origin, stack.url)
                == "Failed to fetch"
            )
        finally:
            jobs[0].close()
