"""The first nodes of an exported graph, which bring images of any shape to the model's square.

They average by area as `data.resize` does, with one matrix for the rows and one for the columns.
"""

import onnx

from resladder.serving.card import Card

SQUARES = "squares"
"""The name of the net's own input."""

_GRAPH = """
resize (uint8[N, {channels}, H, W] images) => (uint8[N, {channels}, {size}, {size}] squares) {{
    resize_sides = Shape <start = 2> (images)
    resize_square = Constant <value_ints = [{size}, {size}]> ()
    resize_equal = Equal (resize_sides, resize_square)
    resize_first, resize_second = Split <num_outputs = 2> (resize_equal)
    resize_fits = And (resize_first, resize_second)
    squares = If (resize_fits) <
        then_branch = same () => (uint8[N, {channels}, {size}, {size}] resize_same) {{
            resize_same = Identity (images)
        }},
        else_branch = average () => (uint8[N, {channels}, {size}, {size}] resize_averaged) {{
            resize_0 = Constant <value_float = 0.0> ()
            resize_1 = Constant <value_float = 1.0> ()
            resize_2 = Constant <value_float = 2.0> ()
            resize_size = Constant <value_float = {size}.0> ()
            resize_axis = Constant <value_ints = [1]> ()
            resize_bins = Range (resize_0, resize_size, resize_1)
            resize_bins_S1 = Unsqueeze (resize_bins, resize_axis)
            resize_lengths = Cast <to = 1> (resize_sides)
            resize_h, resize_w = Split <num_outputs = 2> (resize_lengths)
            {rows}
            {columns}
            resize_columns = Transpose (resize_w_matrix)
            resize_floats = Cast <to = 1> (images)
            resize_short = MatMul (resize_h_matrix, resize_floats)
            resize_means = MatMul (resize_short, resize_columns)
            resize_rounded = Round (resize_means)
            resize_averaged = Cast <to = 2> (resize_rounded)
        }}
    >
}}
"""

# Each row of the matrix is the share of one output pixel that each input pixel covers.
_MATRIX = """
    {x}_length = Squeeze ({x})
    {x}_kept = Min ({kept})
    {x}_step = Div ({x}_kept, resize_size)
    {x}_cut = Sub ({x}, {x}_kept)
    {x}_margin = Div ({x}_cut, resize_2)
    {x}_offsets = Mul (resize_bins_S1, {x}_step)
    {x}_starts = Add ({x}_offsets, {x}_margin)
    {x}_pixels = Range (resize_0, {x}_length, resize_1)
    {x}_to_start = Sub ({x}_starts, {x}_pixels)
    {x}_to_end = Add ({x}_to_start, {x}_step)
    {x}_before_start = Clip ({x}_to_start, resize_0, resize_1)
    {x}_before_end = Clip ({x}_to_end, resize_0, resize_1)
    {x}_overlap = Sub ({x}_before_end, {x}_before_start)
    {x}_matrix = Div ({x}_overlap, {x}_step)
"""


def add_resizing(graph: onnx.GraphProto, card: Card) -> None:
    """Change a graph whose input is `SQUARES` into one whose input is `images`."""
    rows, columns = (
        _MATRIX.format(x=side, kept="resize_h, resize_w" if card.fit == "crop" else side)
        for side in ("resize_h", "resize_w")
    )
    text = _GRAPH.format(channels=card.channels, size=card.size, rows=rows, columns=columns)
    resize = onnx.parser.parse_graph(text)
    graph.input[0].CopyFrom(resize.input[0])
    graph.value_info.extend(resize.output)
    for place, node in enumerate(resize.node):
        graph.node.insert(place, node)
