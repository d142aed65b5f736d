// Any window, in one pass. An item is an item of the output.

fn run(invocation: u32) { y[invocation] = packed(gathered(invocation)); }

fn result(item: u32) -> Pack { return pooled(locate(item, OUTPUT_HEIGHT())); }
