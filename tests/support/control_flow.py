"""WHILE and IF nodes over tensors of any type, for a `ModelBuilder`."""


def loop(outer, values, steps, write_body):
    """A WHILE node that passes the values through `write_body(builder, step, *values)`."""
    condition, body = outer.subgraph(), outer.subgraph()
    step, *_ = condition.input("i", [], "int32"), *_carried(condition, values)
    limit = condition.constant(steps)
    condition.output(condition.builtin("LESS", [step, limit], condition.tensor([], bool)))
    step, *inside = body.input("i", [], "int32"), *_carried(body, values)
    for y in (body.builtin("ADD", [step, body.constant(1)]), *write_body(body, step, *inside)):
        body.output(y)
    inputs = [outer.constant(0), *values]
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    results = [outer.tensor(x.shape_signature, x.type_name) for x in inputs]
    return outer.builtin("WHILE", inputs, results, options=options)[1:]


def branch(outer, choice, value, then, otherwise):
    """An IF node. Each branch is one custom op, or None to pass the value through."""
    branches = outer.subgraph(), outer.subgraph()
    for builder, name in zip(branches, (then, otherwise), strict=True):
        (x,) = _carried(builder, [value])
        builder.output(builder.custom(name, [x]) if name else x)
    options = {"then_subgraph_index": branches[0].index, "else_subgraph_index": branches[1].index}
    result = outer.tensor(value.shape_signature, value.type_name)
    return outer.builtin("IF", [choice, value], result, options=options)


def _carried(builder, values):
    return [builder.input(f"v{n}", x.shape_signature, x.type_name) for n, x in enumerate(values)]
