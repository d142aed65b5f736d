"""What TFLite's schema says of the builtins: their names, and the fields of their options.

It is text, parsed on demand, because importing the schema's generated classes takes as long as
importing NumPy, and they read a file with no bounds check. A test compares it with them.
"""

# In the order of their codes.
NAMES = """
ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW
ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK
REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR
LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS
WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG
REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL
BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD
UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY
STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL
STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER
STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH
STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE
STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT
STABLEHLO_CBRT STABLEHLO_CASE
"""

# For each of an operator's two unions: the member's number, the builtins that use it, and its
# fields in order, as name:type=default. The type is int unless stated, and - is a retired field.
OPTION_TABLES = {
    "builtin_options": """
1 CONV_2D(padding:Padding stride_w stride_h fused_activation_function:Activation
    dilation_w_factor=1 dilation_h_factor=1 quantized_bias_type:Type)
2 DEPTHWISE_CONV_2D(padding:Padding stride_w stride_h depth_multiplier
    fused_activation_function:Activation dilation_w_factor=1 dilation_h_factor=1)
3 CONCAT_EMBEDDINGS(num_channels num_columns_per_channel:[int] embedding_dim_per_channel:[int])
4 LSH_PROJECTION(type:LSHProjectionType)
5 AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D(padding:Padding stride_w stride_h filter_width
    filter_height fused_activation_function:Activation)
6 SVDF(rank fused_activation_function:Activation asymmetric_quantize_inputs:bool)
7 RNN(fused_activation_function:Activation asymmetric_quantize_inputs:bool)
8 FULLY_CONNECTED(fused_activation_function:Activation weights_format:WeightsFormat
    keep_num_dims:bool asymmetric_quantize_inputs:bool quantized_bias_type:Type quant_spec:[ubyte])
9 SOFTMAX(beta:float)
10 CONCATENATION(axis fused_activation_function:Activation)
11 ADD(fused_activation_function:Activation pot_scale_int16:bool=1)
12 L2_NORMALIZATION(fused_activation_function:Activation)
13 LOCAL_RESPONSE_NORMALIZATION(radius bias:float alpha:float beta:float)
14 LSTM(fused_activation_function:Activation cell_clip:float proj_clip:float
    kernel_type:LSTMKernelType asymmetric_quantize_inputs:bool)
15 RESIZE_BILINEAR(- - align_corners:bool half_pixel_centers:bool)
16 CALL(subgraph:uint)
17 RESHAPE(new_shape:[int])
18 SKIP_GRAM(ngram_size max_skip_size include_all_ngrams:bool)
19 SPACE_TO_DEPTH(block_size)
20 EMBEDDING_LOOKUP_SPARSE(combiner:CombinerType)
21 MUL(fused_activation_function:Activation)
23 GATHER(axis batch_dims)
27 MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL(keep_dims:bool)
28 SUB(fused_activation_function:Activation pot_scale_int16:bool=1)
29 DIV(fused_activation_function:Activation)
30 SQUEEZE(squeeze_dims:[int])
31 UNIDIRECTIONAL_SEQUENCE_RNN(time_major:bool fused_activation_function:Activation
    asymmetric_quantize_inputs:bool)
32 STRIDED_SLICE(begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:bool)
35 SPLIT(num_splits)
37 CAST(in_data_type:Type out_data_type:Type)
40 ARG_MAX(output_type:Type)
49 TRANSPOSE_CONV(padding:Padding stride_w stride_h fused_activation_function:Activation
    quantized_bias_type:Type)
50 SPARSE_TO_DENSE(validate_indices:bool)
55 SHAPE(out_type:Type)
57 ARG_MIN(output_type:Type)
58 FAKE_QUANT(min:float max:float num_bits narrow_range:bool)
59 PACK(values_count axis)
61 ONE_HOT(axis)
64 UNPACK(num axis)
69 BIDIRECTIONAL_SEQUENCE_LSTM(fused_activation_function:Activation cell_clip:float
    proj_clip:float merge_outputs:bool time_major:bool=1 asymmetric_quantize_inputs:bool)
70 BIDIRECTIONAL_SEQUENCE_RNN(time_major:bool fused_activation_function:Activation
    merge_outputs:bool asymmetric_quantize_inputs:bool)
71 UNIDIRECTIONAL_SEQUENCE_LSTM(fused_activation_function:Activation cell_clip:float
    proj_clip:float time_major:bool asymmetric_quantize_inputs:bool
    diagonal_recurrent_tensors:bool)
74 RESIZE_NEAREST_NEIGHBOR(align_corners:bool half_pixel_centers:bool)
75 LEAKY_RELU(alpha:float)
77 MIRROR_PAD(mode:MirrorPadMode)
79 SPLIT_V(num_splits)
80 UNIQUE(idx_out_type:Type=2)
87 REVERSE_SEQUENCE(seq_dim batch_dim)
92 IF(then_subgraph_index else_subgraph_index)
93 WHILE(cond_subgraph_index body_subgraph_index)
94 DEPTH_TO_SPACE(block_size)
101 BATCH_MATMUL(adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool)
102 CUMSUM(exclusive:bool reverse:bool)
103 CALL_ONCE(init_subgraph_index)
106 CONV_3D CONV_3D_TRANSPOSE(padding:Padding stride_d stride_w stride_h
    fused_activation_function:Activation dilation_d_factor=1 dilation_w_factor=1
    dilation_h_factor=1)
107 HASHTABLE(table_id key_dtype:Type value_dtype:Type)
111 VAR_HANDLE(container:string shared_name:string)
114 RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL(seed:long seed2:long)
115 BUCKETIZE(boundaries:[float])
116 GELU(approximate:bool)
22 PAD() 24 BATCH_TO_SPACE_ND() 25 SPACE_TO_BATCH_ND() 26 TRANSPOSE() 33 EXP() 34 TOPK_V2()
36 LOG_SOFTMAX() 38 DEQUANTIZE() 39 MAXIMUM MINIMUM() 41 LESS() 42 NEG() 43 PADV2() 44 GREATER()
45 GREATER_EQUAL() 46 LESS_EQUAL() 47 SELECT() 48 SLICE() 51 TILE() 52 EXPAND_DIMS() 53 EQUAL()
54 NOT_EQUAL() 56 POW() 60 LOGICAL_OR() 62 LOGICAL_AND() 63 LOGICAL_NOT() 65 FLOOR_DIV()
66 SQUARE() 67 ZEROS_LIKE() 68 FILL() 72 FLOOR_MOD() 73 RANGE() 76 SQUARED_DIFFERENCE() 78 ABS()
81 REVERSE_V2() 82 ADD_N() 83 GATHER_ND() 84 COS() 85 WHERE() 86 RANK() 88 MATRIX_DIAG()
89 QUANTIZE() 90 MATRIX_SET_DIAG() 91 HARD_SWISH() 95 NON_MAX_SUPPRESSION_V4()
96 NON_MAX_SUPPRESSION_V5() 97 SCATTER_ND() 98 SELECT_V2() 99 DENSIFY() 100 SEGMENT_SUM()
104 BROADCAST_TO() 105 RFFT2D() 108 HASHTABLE_FIND() 109 HASHTABLE_IMPORT() 110 HASHTABLE_SIZE()
112 READ_VARIABLE() 113 ASSIGN_VARIABLE() 117 DYNAMIC_UPDATE_SLICE() 118 UNSORTED_SEGMENT_PROD()
119 UNSORTED_SEGMENT_MAX() 120 UNSORTED_SEGMENT_MIN() 121 UNSORTED_SEGMENT_SUM() 122 ATAN2()
123 SIGN() 124 BITCAST() 125 BITWISE_XOR() 126 RIGHT_SHIFT()
""",
    "builtin_options_2": """
1 STABLEHLO_CONCATENATE(dimension:long)
2 STABLEHLO_BROADCAST_IN_DIM(broadcast_dimensions:[long])
3 STABLEHLO_SLICE(start_indices:[long] limit_indices:[long] strides:[long])
4 STABLEHLO_CONVOLUTION(window_strides:[long] padding:[long] lhs_dilation:[long]
    rhs_dilation:[long] window_reversal:[bool] input_batch_dimension:long
    input_feature_dimension:long input_spatial_dimensions:[long]
    kernel_input_feature_dimension:long kernel_output_feature_dimension:long
    kernel_spatial_dimensions:[long] output_batch_dimension:long output_feature_dimension:long
    output_spatial_dimensions:[long] feature_group_count:long batch_group_count:long
    precision_config:[Precision])
5 STABLEHLO_CUSTOM_CALL(call_target_name:string has_side_effect:bool backend_config:string
    api_version called_computations:[int] custom_attributes:[ubyte])
6 STABLEHLO_REDUCE(dimensions:[long] body_subgraph_index)
7 STABLEHLO_SCATTER(indices_are_sorted:bool update_window_dims:[long]
    inserted_window_dims:[long] scatter_dims_to_operand_dims:[long] index_vector_dim:long
    unique_indices:bool update_computation_subgraph_index)
8 STABLEHLO_COMPARE(comparison_direction:Direction compare_type:Comparison)
9 STABLEHLO_DYNAMIC_SLICE(slice_sizes:[long])
10 STABLEHLO_PAD(edge_padding_low:[long] edge_padding_high:[long] interior_padding:[long])
11 STABLEHLO_IOTA(iota_dimension:long)
12 STABLEHLO_DOT_GENERAL(lhs_batching_dimensions:[long] rhs_batching_dimensions:[long]
    lhs_contracting_dimensions:[long] rhs_contracting_dimensions:[long]
    precision_config:[Precision])
13 STABLEHLO_REDUCE_WINDOW(window_dimensions:[long] window_strides:[long] base_dilations:[long]
    window_dilations:[long] padding:[long] body_subgraph_index)
14 STABLEHLO_SORT(dimension:long is_stable:bool comparator_subgraph_index)
15 STABLEHLO_WHILE(cond_subgraph_index body_subgraph_index)
16 STABLEHLO_GATHER(offset_dims:[long] collapsed_slice_dims:[long] start_index_map:[long]
    index_vector_dim:long slice_sizes:[long] indices_are_sorted:bool)
17 STABLEHLO_TRANSPOSE(permutation:[long])
19 STABLEHLO_RNG_BIT_GENERATOR(algorithm:RngAlgorithm)
20 REDUCE_WINDOW(reduce_function:ReduceWindowFunction)
21 STABLEHLO_COMPOSITE(name:string decomposition_subgraph_index composite_attributes:[ubyte]
    composite_attributes_format:Format version)
23 STABLEHLO_CASE(branch_subgraph_indices:[int])
18 DILATE() 22 STABLEHLO_SHIFT_LEFT()
""",
}

# How each enum is stored, and its members in the order of their values.
ENUMS = {
    "Padding": ("B", "SAME VALID"),
    "Activation": ("B", "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT"),
    "Type": (
        "B",
        "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 "
        "uint64 resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2",
    ),
    "CombinerType": ("B", "SUM MEAN SQRTN"),
    "Format": ("B", "FLEXBUFFERS"),
    "LSHProjectionType": ("B", "UNKNOWN SPARSE DENSE"),
    "LSTMKernelType": ("B", "FULL BASIC"),
    "MirrorPadMode": ("B", "REFLECT SYMMETRIC"),
    "RngAlgorithm": ("B", "DEFAULT PHILOX THREEFRY"),
    "WeightsFormat": ("B", "DEFAULT SHUFFLED4x16INT8"),
    "Precision": ("I", "DEFAULT HIGH HIGHEST"),
    "ReduceWindowFunction": ("i", "UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY"),
    "Direction": (
        "I",
        "STABLEHLO_COMPARISON_DIRECTION_EQ STABLEHLO_COMPARISON_DIRECTION_NE "
        "STABLEHLO_COMPARISON_DIRECTION_GE STABLEHLO_COMPARISON_DIRECTION_GT "
        "STABLEHLO_COMPARISON_DIRECTION_LE STABLEHLO_COMPARISON_DIRECTION_LT",
    ),
    "Comparison": (
        "I",
        "STABLEHLO_COMPARISON_TYPE_NOTYPE STABLEHLO_COMPARISON_TYPE_FLOAT "
        "STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER STABLEHLO_COMPARISON_TYPE_SIGNED "
        "STABLEHLO_COMPARISON_TYPE_UNSIGNED",
    ),
}
