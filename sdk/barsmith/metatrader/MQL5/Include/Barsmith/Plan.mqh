// From a target to orders: `plan_side` of barsmith/account/orders.py, against which it is tested.
#ifndef BARSMITH_PLAN
#define BARSMITH_PLAN

#include <Barsmith/Signature.mqh>

#define BARSMITH_TINY 0.000001  // of a point or a lot step: absorbs the error of binary fractions

struct BarsmithLimits {
    double point;
    double min_lot;
    double max_lot;
    double lot_step;
    double stops_level;
};

struct BarsmithPlan {
    double change;  // lots to add or, if negative, to close
    double take;
    double stop;
};

// Whole steps of `lots`, or 0 if that is less than the smallest lot.
double BarsmithTradable(const double lots, const BarsmithLimits &limits) {
    double stepped = MathFloor(lots / limits.lot_step + BARSMITH_TINY) * limits.lot_step;
    return stepped < limits.min_lot - BARSMITH_TINY * limits.lot_step ? 0.0 : stepped;
}

// `room` is the most that may be added: what margin allows, or 0 when a guard forbids opening.
void BarsmithPlanSide(const int side, const BarsmithTarget &target, const BarsmithHolding &held, const double bid,
                      const double ask, const double room, const BarsmithLimits &limits, BarsmithPlan &plan) {
    ZeroMemory(plan);
    double lots = MathMin(target.lots, limits.max_lot);
    if (lots < limits.min_lot - BARSMITH_TINY * limits.lot_step) {
        plan.change = -held.lots;
        return;
    }

    double sign = BarsmithSign(side);
    double entry = side == SIDE_BUY ? ask : bid;
    double closing = side == SIDE_BUY ? bid : ask;
    double nearest = (MathMax(limits.stops_level, 1.0) - BARSMITH_TINY) * limits.point;
    double take = held.take;
    double stop = held.stop;
    double wanted_take = MathFloor((entry + sign * target.take_distance) / limits.point + 0.5) * limits.point;
    if (target.take_distance <= 0 || wanted_take <= 0)
        take = 0;
    else if (sign * (wanted_take - closing) >= nearest)
        take = wanted_take;
    double wanted_stop = MathFloor((entry - sign * target.stop_distance) / limits.point + 0.5) * limits.point;
    if (target.stop_distance > 0 && wanted_stop > 0 && sign * (closing - wanted_stop) >= nearest)
        stop = BarsmithFurther(sign, stop, wanted_stop);  // a stop only tightens

    double change = lots - held.lots;
    if (change > 0) {
        bool unprotected = target.stop_distance > 0 && stop == 0;
        bool too_near = (stop > 0 && sign * (closing - stop) < nearest) ||
                        (take > 0 && sign * (take - closing) < nearest);
        change = unprotected || too_near ? 0.0 : MathMin(change, MathMax(room, 0.0));
    }
    plan.change = change < 0 ? -BarsmithTradable(-change, limits) : BarsmithTradable(change, limits);
    if (held.lots + plan.change > 0) {
        plan.take = take;
        plan.stop = stop;
    }
}

#endif
