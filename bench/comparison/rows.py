"""What is compared, and lathe's target for each as a multiple of its best rival's speed."""

from comparison.engines import IK, LLAMA_CPP
from comparison.passes import Passes
from comparison.served import AtDepth, Crowd, Editing, Streaming
from comparison.session import Files

LLAMA_1B = Files("llama-1b-q4_k_m")
# ik_llama.cpp has no loops.
LOOPED = Files("looped-1.4b-q4_k_m", {IK: "unrolled-1.4b-q4_k_m"})
# Each engine has a ternary form of its own.
TERNARY = Files("bitnet-2b-i2_s-q6_k", {IK: "bitnet-2b-iq2_bn_r4", LLAMA_CPP: "bitnet-2b-tq2_0"})

ROWS: dict[str, Passes | AtDepth | Crowd | Streaming | Editing] = {
    "1b": Passes("Llama 1B, Q4_K_M", LLAMA_1B, 64, 1.5),
    "8b": Passes("Llama 8B, Q4_K_M", Files("llama-8b-q4_k_m"), 16, 1.5),
    "looped": Passes("looped 1.4B, Q4_K_M", LOOPED, 16, 1.5),
    "q6_k": Passes("Llama 1B, Q6_K", Files("llama-1b-q6_k"), 48, 1.25),
    "q8_0": Passes("Llama 1B, Q8_0", Files("llama-1b-q8_0"), 48, 1.1, 1.25),
    "ternary": Passes("BitNet 2B, ternary", TERNARY, 48, 1.5),
    "glm": Passes("GLM-5.2 slice, Q3", Files("glm-slice-q3"), 24, 1.25, 1.4),
    "depth": AtDepth("Llama 1B at a depth of 8K", LLAMA_1B, 1.3),
    "crowd": Crowd("Eight requests at once, Llama 1B", LLAMA_1B, 1.5),
    "editing": Editing("Editing a file with drafting, SmolLM2 135M", Files("smollm2-q8_0"), 2),
    "http": Streaming("Decode through HTTP, Llama 1B", LLAMA_1B, 0.95),
}
