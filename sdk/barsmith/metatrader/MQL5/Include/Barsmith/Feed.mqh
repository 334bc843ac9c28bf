// Bars on which nothing may open: barsmith/account/feed.py, against which it is tested.
#ifndef BARSMITH_FEED
#define BARSMITH_FEED

#include <Barsmith/Signature.mqh>

#define BARSMITH_STILL_SHARE 0.2
#define BARSMITH_STILL_HOUR 0.00015
#define BARSMITH_LONGEST_CLOSURE (11 * 86400)

double BarsmithTrueRange(const double &bars[], const int bar) {
    return MathMax(bars[5 * bar + 1], bars[5 * bar - 2]) - MathMin(bars[5 * bar + 2], bars[5 * bar - 2]);
}

// Whether most of the bars in the ATR hardly moved. Lots that follow that ATR would be far too large.
bool BarsmithFrozen(const double &bars[], const int bar_seconds, const int atr_period) {
    int ranges = ArraySize(bars) / 5 - 1;
    double total = 0;
    for (int bar = 1; bar <= ranges; bar++)
        total += BarsmithTrueRange(bars, bar);
    double least = bars[5 * ranges + 3] * (BARSMITH_STILL_HOUR * MathSqrt(MathMin(bar_seconds / 3600.0, 1.0)));
    least = MathMax(total * (BARSMITH_STILL_SHARE / ranges), least);
    int recent = atr_period < ranges ? atr_period : ranges;
    int still = 0;
    for (int back = 0; back < recent; back++)
        if (BarsmithTrueRange(bars, ranges - back) < least)
            still++;
    return still > recent / 2;
}

// On frozen bars or after a long gap, cuts each target to what is held, as a server does.
void BarsmithBlock(const BarsmithInputs &inputs, const int atr_period, BarsmithDecision &decision) {
    long since_last = inputs.opening_time - inputs.times[ArraySize(inputs.times) - 1];
    decision.blocked = "";
    if (BarsmithFrozen(inputs.bars, inputs.bar_seconds, atr_period))
        decision.blocked = "the bars are frozen";
    else if (since_last > inputs.bar_seconds + BARSMITH_LONGEST_CLOSURE)
        decision.blocked = "bars are missing before this one";
    for (int side = SIDE_BUY; side <= SIDE_SELL && decision.blocked != ""; side++)
        decision.sides[side].lots = MathMin(decision.sides[side].lots, inputs.account[1 + 5 * side]);
}

#endif
