/* The vector kernels of this build. Any selection of them compiles. */
#ifdef MATRIX_KERNELS /* these have files of their own, isa_*_matrix.c, to build side by side */
#include "matrix_depthwise.h"
#include "matrix_lstm.h"
#include "matrix_product.h"
#else
#include "abs_neg.h"
#include "argmax_pool.h"
#include "bilinear.h"
#include "binary.h"
#include "gather.h"
#include "lines.h"
#include "mean.h"
#include "pool_kernels.h"
#include "prelu.h"
#include "quantize.h"
#include "rsqrt.h"
#include "softmax.h"
#include "softmax_int16.h"
#include "table.h"
#include "transpose_convolution.h"
#include "unpool.h"
#include "waves.h"
#endif
