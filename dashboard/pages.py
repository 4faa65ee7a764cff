"""The pages' files. They hold no data, so they need no login."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles


def add_pages(app: FastAPI) -> None:
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
