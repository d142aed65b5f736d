/* The int8 LSTM, as `LstmPlan.apply` does it. Its state is two of the node's inputs. */
#pragma once

#include "../threads.h"
#include "matrix_input.h"

enum { GATES = 4, INPUT_GATE = 0, FORGET_GATE, CELL_GATE, OUTPUT_GATE };
enum { INPUT_WEIGHTS = 1, RECURRENT_WEIGHTS = 5, OUTPUT_STATE = 18, CELL_STATE = 19 };

/* Each gate is a group of the weights. */
typedef struct {
  Input input;
  Weights weights;
  Rescale rescales[GATES];
} GateProduct;

typedef struct {
  int64_t threads, sequences, steps;
  int64_t sequence_stride, step_stride; /* in rows of the input and the output */
  GateProduct of_input, of_state;
  Rescale hidden;
  int64_t cell_bits, cell_clip; /* the cell state's bits before the point */
  const int32_t *rows;          /* where each starts in the staged block, in bytes */
  int64_t gate_pitch, staged_at, pitch;
  char *scratch; /* for each thread: the cell state, a block of gates, and the staged rows */
} Lstm;

INLINE i16v add_16(i16v a, i16v b) { return (i16v)((u16v)a + (u16v)b); }
INLINE i16v negated_16(i16v v) { return (i16v)(-(u16v)v); }
INLINE i16v doubled_16(i16v v) { return saturating_add_i16(v, v); }

/* exp(a) for a below zero, with `bits` before the point; see ops/builtins/lstm.py. */
INLINE i16v exp_of_negative(i16v a, int bits) {
  static const int16_t FACTORS[] = {25520, 19875, 12055, 4435, 600, 11, 0};
  int16_t quarter = 1 << (13 - bits);
  i16v part = (a & (int16_t)(quarter - 1)) - quarter, rest = add_16(part, negated_16(a));
  i16v x = (i16v)((u16v)part << bits) + 4096;
  i16v x2 = multiply_fractions(x, x), x3 = multiply_fractions(x2, x);
  i16v terms =
      multiply_fractions(((multiply_fractions(x2, x2) + 2) >> 2) + x3, splat_16(10923)) + x2;
  terms = (terms + 1 + (terms >> 15)) >> 1;
  i16v result = saturating_add_i16(splat_16(28918), multiply_fractions(splat_16(28918), x + terms));
  for (int i = 0; i < bits + 2 && i < 7; i++) {
    i16v is_clear = (rest & (int16_t)(quarter << i)) == 0;
    result = SELECT(is_clear, result, multiply_fractions(result, splat_16(FACTORS[i])));
  }
  return bits > 5 ? result & ~(a < (int16_t)-(1 << (20 - bits))) : result;
}

/* 2 / (1 + a), with two bits before the point. */
INLINE i16v reciprocal_of_half_sum(i16v a) {
  i16v half_sum = (i16v)(((u16v)a + 32768) >> 1);
  i16v x = multiply_fractions(half_sum, splat_16(-15420)) + 23130;
  UNROLLED for (int i = 0; i < 3; i++) {
    x += doubled_16(doubled_16(multiply_fractions(x, 8192 - multiply_fractions(half_sum, x))));
  }
  return x;
}

INLINE i16v fixed_logistic(i16v a) {
  i16v above = doubled_16(reciprocal_of_half_sum(exp_of_negative(min_i16(a, negated_16(a)), 3)));
  return SELECT(a == 0, splat_16(16384), SELECT(a > 0, above, 32767 - above));
}

INLINE i16v fixed_tanh(i16v a, int bits) {
  i16v x = reciprocal_of_half_sum(exp_of_negative(min_i16(a, negated_16(a)), bits + 1));
  i16v above = doubled_16(doubled_16(x - 8192));
  return SELECT(a < 0, negated_16(above), above) & (a != 0);
}

/* Ties go away from zero. */
INLINE i32v rounded_shift(i32v v, int bits) { return (v + (1 << bits >> 1) + (v >> 31)) >> bits; }

/* Adds the rescaled products of the staged rows to their gates, or starts the gates with them. */
OUTLINE void add_to_gates(const Lstm *p, const GateProduct *product, const char *staged,
                          int64_t count, int16_t *gates, bool is_first) {
  const Weights *w = &product->weights;
  BlockRow sums[BLOCK_ROWS];
  for (int gate = 0; gate < GATES; gate++) {
    SignedMultiplier by = signed_multiplier(&product->rescales[gate]);
    for (int64_t panel = 0; panel < w->panels; panel++) {
      int64_t vectors = vectors_for(panel_width(w, panel));
      Factors f = whole_panel(w, panel_at(w, w->packed, gate, panel), vectors, staged);
      MULTIPLIES[w->layout][vectors - 1](&f, p->rows, count, sums);
      for (int64_t r = 0; r < count; r++) {
        int16_t *to = gates + (r * GATES + gate) * p->gate_pitch + panel * PANEL_COLUMNS;
        for (int64_t v = 0; v < vectors; v++, to += LANES_32) {
          i32v steps = rescale(shifted_left(sums[r][v], by.left), by);
          store_integers(to, is_first ? steps : steps + widen_16_to_32(to), I16);
        }
      }
    }
  }
}

/* Short loops let the processor overlap the long chains of neighbouring vectors. */
OUTLINE void advance_cells(const Lstm *p, int16_t *gates, int16_t *cells, int8_t *y) {
  int64_t count = p->of_state.weights.columns, pitch = p->gate_pitch;
  int16_t *candidates = gates + CELL_GATE * pitch;
  for (int16_t *at = gates; at < gates + GATES * pitch; at += LANES_16) {
    bool is_candidate = at >= candidates && at < candidates + pitch;
    store(at,
          (Vector)(is_candidate ? fixed_tanh((i16v)load(at), 3) : fixed_logistic((i16v)load(at))));
  }
  i32v limit = splat_32(p->cell_clip ? p->cell_clip : 32768);
  for (int64_t i = 0; i < count; i += LANES_32) {
    i32v kept = widen_16_to_32(gates + FORGET_GATE * pitch + i) * widen_16_to_32(cells + i);
    i32v added = widen_16_to_32(gates + INPUT_GATE * pitch + i) * widen_16_to_32(candidates + i);
    i32v cell = rounded_shift(kept, 15) + rounded_shift(added, 15 + p->cell_bits);
    store_integers(cells + i, min_i32(max_i32(cell, -limit), limit), I16);
  }
  for (int64_t i = 0; i < count; i += LANES_16)
    store(candidates + i, (Vector)fixed_tanh((i16v)load(cells + i), p->cell_bits));
  SignedMultiplier by = signed_multiplier(&p->hidden);
  for (int64_t i = 0; i < count; i += LANES_32) {
    i32v hidden = widen_16_to_32(gates + OUTPUT_GATE * pitch + i) * widen_16_to_32(candidates + i);
    store_some_integers(y + i, rescale(hidden, by) + (int32_t)p->hidden.output_zero_point,
                        count - i, I8);
  }
}

static void lstm_share(const Call *call, Share share) {
  const Lstm *p = call->params;
  const Input *in = &p->of_input.input;
  int64_t count = p->of_state.weights.columns;
  char *scratch = p->scratch + share.index * p->pitch, *staged = scratch + p->staged_at;
  int16_t *cells = (int16_t *)scratch, *gates = cells + p->gate_pitch;
  for (int64_t sequence = share.begin; sequence < share.end; sequence++) {
    int16_t *cell_state = (int16_t *)call->inputs[CELL_STATE] + sequence * count;
    int8_t *output_state = (int8_t *)call->inputs[OUTPUT_STATE] + sequence * count,
           *last = output_state;
    memcpy(cells, cell_state, 2 * count);
    for (int64_t step = 0; step < p->steps; step += BLOCK_ROWS) {
      int64_t steps = min(p->steps - step, BLOCK_ROWS);
      int64_t first = sequence * p->sequence_stride + step * p->step_stride;
      for (int64_t r = 0; r < steps; r++)
        stage_values(in, NULL, staged + p->rows[r], call->inputs[0],
                     (first + r * p->step_stride) * in->line, in->line, p->of_input.weights.layout);
      add_to_gates(p, &p->of_input, staged, steps, gates, true);
      for (int64_t r = 0; r < steps; r++) {
        int16_t *own = gates + r * GATES * p->gate_pitch;
        stage_values(&p->of_state.input, NULL, staged, (char *)last, 0, count,
                     p->of_state.weights.layout);
        add_to_gates(p, &p->of_state, staged, 1, own, false);
        last = (int8_t *)call->outputs[0] + (first + r * p->step_stride) * count;
        advance_cells(p, own, cells, last);
      }
    }
    memcpy(output_state, last, count);
    memcpy(cell_state, cells, 2 * count);
  }
}

INLINE void pack_gates(const Weights *w, void *const *matrices) {
  for (int gate = 0; gate < GATES && !w->packed[0]; gate++)
    pack_group(w, matrices[gate], gate, w->packed);
  w->packed[0] = true;
}

VECTOR_KERNEL(lstm) {
  const Lstm *p = params;
  pack_gates(&p->of_input.weights, inputs + INPUT_WEIGHTS);
  pack_gates(&p->of_state.weights, inputs + RECURRENT_WEIGHTS);
  if (outputs) run_shared(lstm_share, &(Call){inputs, outputs, p}, p->sequences, p->threads);
  return 0;
}
