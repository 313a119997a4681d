"""HTML for notebooks. Every cell is escaped, since it may hold a user's names."""

import base64
import io
from collections.abc import Iterable

from markupsafe import Markup
from PIL import Image

from resladder.data.depth import Pixels

_CELL = Markup('<td style="text-align:left">{}</td>')


def html_table(title: str, rows: Iterable[Iterable[object]]) -> str:
    lines = (Markup("<tr>{}</tr>").format(Markup().join(map(_CELL.format, row))) for row in rows)
    return str(Markup("<b>{}</b><table>{}</table>").format(title, Markup().join(lines)))


def thumbnail(pixels_HWC: Pixels) -> Markup:
    file = io.BytesIO()
    Image.fromarray(pixels_HWC).save(file, "PNG")
    content = base64.b64encode(file.getvalue()).decode()
    return Markup('<img alt="" src="data:image/png;base64,{}">').format(content)
