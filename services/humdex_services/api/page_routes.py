"""The web page's routes. Its files are public, since it gets all library data through the API."""

from pathlib import Path

from flask import Blueprint, Response, render_template, send_from_directory

_PAGE_DIRECTORY = Path(__file__).with_name("page")
# Safari checks an audio worklet against worker-src, and other browsers against script-src.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "media-src blob:; worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)

page = Blueprint("page", __name__, template_folder=_PAGE_DIRECTORY)


@page.get("/")
def show_page() -> str:
    return render_template("index.html")


@page.get("/page/<name>")
def show_file(name: str) -> Response:
    return send_from_directory(_PAGE_DIRECTORY, name)


@page.after_request
def add_security_headers(response: Response) -> Response:
    response.headers.update(
        {"Content-Security-Policy": _CONTENT_SECURITY_POLICY, "Referrer-Policy": "same-origin"}
    )
    return response
