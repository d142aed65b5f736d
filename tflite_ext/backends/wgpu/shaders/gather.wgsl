// An invocation's pack, from the kernel's `result` for each of its items.

fn gathered(invocation: u32) -> Pack {
    if LANES == 4 { return result(invocation); }
    var pack = Pack();
    for (var item = invocation * 4; item < min(invocation * 4 + 4, items()); item++) {
        pack = select(pack, result(item).xxxx, Pack(item % 4) == Pack(0, 1, 2, 3));
    }
    return pack;
}
