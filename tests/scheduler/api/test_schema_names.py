from enum import StrEnum

from fastapi import FastAPI
from pydantic import BaseModel

from scheduler.api.schema_names import RELEASED_NAMES, with_released_names
from scheduler.services.views import Page


class Colour(StrEnum):
    RED = "red"


class Paint(BaseModel):
    colour: Colour


def test_a_renamed_class_keeps_its_schema_name_its_title_and_its_references(monkeypatch):
    monkeypatch.setitem(RELEASED_NAMES, "Paint", "Dye")
    monkeypatch.setitem(RELEASED_NAMES, "Colour", "old__module__Hue")
    app = FastAPI()
    app.get("/", response_model=Page[Paint])(lambda: None)

    schemas = with_released_names(app.openapi())["components"]["schemas"]

    titles = {name: schema["title"] for name, schema in schemas.items()}
    assert titles == {"Dye": "Dye", "Page_Dye_": "Page[Dye]", "old__module__Hue": "Hue"}
    assert schemas["Dye"]["properties"]["colour"]["$ref"].endswith("/old__module__Hue")
    assert schemas["Page_Dye_"]["properties"]["results"]["items"]["$ref"].endswith("/Dye")
