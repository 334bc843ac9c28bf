// Running a Barsmith model inside the terminal. OnnxRun takes tensors by position, as flat arrays.
#ifndef BARSMITH_NATIVE
#define BARSMITH_NATIVE

#include <Barsmith/Feed.mqh>

// ONNX_USE_CPU_ONLY, or 0 before build 5572. It is found by name, since older builds cannot compile that word.
ulong BarsmithCpuOnly() {
    for (int bit = 0; bit < 31; bit++)
        if (EnumToString((ENUM_ONNX_FLAGS)(1 << bit)) == "ONNX_USE_CPU_ONLY")
            return (ulong)(1 << bit);
    return 0;
}

// One row of `rank` dimensions.
bool BarsmithShape(const long model, const bool is_input, const int index, const int rank, const int second,
                   const int third) {
    ulong shape[];
    ArrayResize(shape, 3);
    shape[0] = 1;
    shape[1] = (ulong)second;
    shape[2] = (ulong)third;
    ArrayResize(shape, rank);
    return is_input ? OnnxSetInputShape(model, index, shape) : OnnxSetOutputShape(model, index, shape);
}

// A handle for BarsmithRun, or INVALID_HANDLE. MQL5 cannot read the model's card, so pass its window and
// the number of its extras.
long BarsmithLoad(const uchar &file[], const int window, const int extras, string &error) {
    ulong flags = BarsmithCpuOnly();  // a GPU may round differently from the backtest
    ResetLastError();
    long model = OnnxCreateFromBuffer(file, flags);
    if (model != INVALID_HANDLE &&
        BarsmithShape(model, true, 0, 3, window, 5) && BarsmithShape(model, true, 1, 2, window, 0) &&
        BarsmithShape(model, true, 2, 1, 0, 0) && BarsmithShape(model, true, 3, 2, 11, 0) &&
        BarsmithShape(model, true, 4, 2, 6, 0) && BarsmithShape(model, false, 0, 2, 6, 0) &&
        BarsmithShape(model, false, 1, 1, 0, 0) && BarsmithShape(model, false, 2, 2, extras, 0))
        return model;
    error = "The terminal cannot load the model (" + IntegerToString(GetLastError()) + ").";
    if (model != INVALID_HANDLE)
        OnnxRelease(model);
    return INVALID_HANDLE;
}

// The times in `inputs` must be on the model's clock. The caller handles the rollover and halts.
// `atr_period` is the model's sizing.atr_period, or 0 if its sizing.mode is absolute.
bool BarsmithRun(const long model, const int extra_count, BarsmithInputs &inputs, BarsmithDecision &decision,
                 string &error, const int atr_period = 48) {
    long window[] = {0};
    double orders[];
    double support[];
    double extras[];
    ArrayResize(orders, 6);
    ArrayResize(support, 1);
    ArrayResize(extras, extra_count);
    ResetLastError();
    if (!OnnxRun(model, ONNX_NO_CONVERSION, inputs.bars, inputs.times, window, inputs.account, inputs.limits,
                 orders, support, extras)) {
        error = "The terminal cannot run the model (" + IntegerToString(GetLastError()) + ").";
        return false;
    }
    decision.id = "";
    decision.hold = false;
    decision.halt = HALT_NONE;
    decision.declined_lots = orders[0] == 0 && orders[3] == 0 ? extras[0] : 0.0;
    error = "The model gave an order that is not a number.";
    if (!BarsmithTakeOutputs(orders, support, decision))
        return false;
    BarsmithBlock(inputs, atr_period, decision);
    return true;
}

#endif
