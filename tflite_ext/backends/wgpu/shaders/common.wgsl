// What every shader starts with. source.py declares the buffers, and the names in capitals that no
// file defines. A kernel's file defines `run`.
//
// WGSL lets a device flush subnormals, confuse the two zeros and assume that there is no NaN or
// infinity. So values travel as bits, and whatever must be exact is done in integers.

// Four neighbouring elements, as the bits of float32 values.
alias Pack = vec4u;

// A pool's window along one axis: its real cells, and its factor of the divisor.
struct Window { first: i32, count: i32, divisor: i32, weight: f32 }

const SIGN = Pack(0x80000000u);
const INFINITY = Pack(0x7f800000u);
const SMALLEST_NORMAL = Pack(0x00800000u);

fn real(bits: Pack) -> vec4f { return bitcast<vec4f>(bits); }
fn bits_of(values: vec4f) -> Pack { return bitcast<Pack>(values); }
fn magnitude(bits: Pack) -> Pack { return bits & ~SIGN; }
fn is_nan(bits: Pack) -> vec4<bool> { return magnitude(bits) > INFINITY; }

@group(0) @binding(0) var<uniform> arguments: array<vec4i, ARGUMENT_WORDS / 4>;

fn argument(at: i32) -> i32 { return arguments[at >> 2][at & 3]; }
fn items() -> u32 { return u32(argument(ARGUMENT_WORDS - 1)); }

// An invocation takes the items that fill a pack. The grid has rows, since one holds too few.
@compute @workgroup_size(GROUP_SIZE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let invocation = id.y * groups.x * GROUP_SIZE + id.x;
    if invocation * (4 / LANES) < items() { run(invocation); }
}
