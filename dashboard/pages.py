"""The pages' files. They hold no data, so they need no login."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

_VENDORED = {
    "plotly.min.js": ("plotly", "plotly/package_data"),
    "swagger-ui-bundle.js": ("swagger-ui-py", "swagger_ui/static"),
    "swagger-ui.css": ("swagger-ui-py", "swagger_ui/static"),
}
"""Other people's scripts, by the installed package and folder that each is served from."""


def add_pages(app: FastAPI) -> None:
    folders = {
        name: StaticFiles(directory=str(distribution(package).locate_file(folder)))
        for name, (package, folder) in _VENDORED.items()
    }

    @app.get("/vendor/{name}", include_in_schema=False)
    async def vendored(name: str, request: Request) -> Response:
        if name not in folders:
            raise HTTPException(404)
        return await folders[name].get_response(name, request.scope)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
