/* Whether a live subgraph is one that was exported. The model is only ever compared with the
 * plans: no kernel parameter is read from it. */
#pragma once

#include "instance.h"
#include "layout.h"

/* The plan for this subgraph, whose real shapes are known, and checked, only in Prepare. */
const GraphPlan *tfx_find_graph(Context *context, int node_count, Refusal *refusal);

/* The tensor index of each of the plan's operands, with -1 for one that is left out.
 * False if the node has other operands than the plan. */
bool tfx_find_operands(const NodePlan *plan, const Node *node, int *indices);
