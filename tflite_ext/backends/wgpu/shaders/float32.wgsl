// How a pack of float32 lies in a buffer.

alias Stored = vec4u;
const ELEMENTS_IN_A_WORD = 1;

fn unpacked(words: Stored) -> Pack { return words; }
fn packed(pack: Pack) -> Stored { return pack; }

// Element `at` of a tensor in every lane, given the word that holds it.
fn repeated(word: u32, at: u32) -> Pack { return Pack(word); }
