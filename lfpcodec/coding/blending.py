from lfpcodec.predictors.flow_planes import PATCH, WEIGHT_BITS, Stack, blend, repeat_edges
from lfpcodec.predictors.flow_hypotheses import distances, logarithm
