// From a decision to this bar's goals, under the guards. It mirrors `plan_bar` in barsmith/account/orders.py.

void AimForFlat(const string why) {
    for (int side = SIDE_BUY; side <= SIDE_SELL; side++)
        ZeroMemory(memory.goals[side]);
    memory.stage = STAGE_TRADING;
    Report(why);
}

void Rest(const string why) {
    memory.stage = STAGE_IDLE;
    Report(why);
}

#define DAY_ENDED "The daily loss limit is reached: flat until the next trading day."

// An equity of exactly 0 is an account that the terminal has not loaded yet.
bool JustReachedDailyLoss(const long bar) {
    double equity = AccountInfoDouble(ACCOUNT_EQUITY);
    return memory.stopped == 0 && equity != 0 && equity <= memory.day_equity * (1 - MostDailyLoss() / 100) &&
           memory.day == TradingDay(bar);
}

void WatchDailyLoss(const long bar) {
    if (!JustReachedDailyLoss(bar))
        return;
    memory.stopped = 1;
    AimForFlat(DAY_ENDED);
    Remember();
}

// The steps that need no model, and so work while the server is down.
void BeginBar(const long bar) {
    if (memory.day != TradingDay(bar)) {
        memory.day = TradingDay(bar);
        memory.day_equity = AccountInfoDouble(ACCOUNT_EQUITY);
        memory.stopped = memory.day_equity < 0 ? 1 : 0;
    }
    int half_bar = PeriodSeconds(MODEL_PERIOD) / 2;
    memory.bar = bar;
    memory.deadline = FirstTick(bar) + (MostDelay() < half_bar ? MostDelay() : half_bar);
    memory.stage = STAGE_DECIDING;
    if (memory.stopped != 0)
        AimForFlat(DAY_ENDED);
    else if (MustHold(bar))
        Rest("Holding through the daily rollover.");
    Remember();
}

void Obey(const int halt) {
    if (halt == HALT_FLATTEN)
        AimForFlat("The model is halted: closing its positions.");
    else if (halt != HALT_NONE)
        Rest("The model is halted: positions and stops are kept.");
}

// Why nothing may open now, or "".
string Objection(const BarsmithDecision &decision, const MqlTick &tick) {
    if (!ClockIsAsInstalled())
        return StringFormat("the broker's clock is not %s; install again with its --timezone", BROKER_CLOCK);
    if (Now() > memory.deadline)
        return "the bar is stale";
    if (!SpreadAllows(tick))
        return "the spread is too wide";
    if (decision.support < LeastSupport())
        return "the support score is too low";
    return decision.blocked;
}

bool AimFor(BarsmithDecision &decision) {
    MqlTick tick;
    double margin = 0;
    if (!SymbolInfoTick(_Symbol, tick) || tick.bid <= 0 || tick.ask <= 0 ||
        !OrderCalcMargin(ORDER_TYPE_BUY, _Symbol, 1.0, tick.bid, margin))
        return Trouble("Waiting for a quote.");
    BarsmithLimits limits;
    ReadLimits(limits);
    double affordable = margin > 0 ? AccountInfoDouble(ACCOUNT_EQUITY) / margin : limits.max_lot;
    if (Netted()) {
        double net = decision.sides[SIDE_BUY].lots - decision.sides[SIDE_SELL].lots;
        decision.sides[SIDE_BUY].lots = MathMax(net, 0.0);
        decision.sides[SIDE_SELL].lots = MathMax(-net, 0.0);
    }

    string objection = Objection(decision, tick);
    for (int side = SIDE_BUY; side <= SIDE_SELL; side++) {
        BarsmithHolding held;
        BarsmithPlan plan;
        BarsmithReadHolding(_Symbol, Magic, side, held);
        double room = objection == "" && held.count < MOST_POSITIONS ? affordable - held.lots : 0.0;
        BarsmithPlanSide(side, decision.sides[side], held, tick.bid, tick.ask, room, limits, plan);
        memory.goals[side].lots = NormalizeDouble(held.lots + plan.change, 8);
        memory.goals[side].to_open = MathMax(plan.change, 0.0);
        memory.goals[side].take = NormalizeDouble(plan.take, _Digits);
        memory.goals[side].stop = NormalizeDouble(plan.stop, _Digits);
    }
    memory.stage = STAGE_TRADING;

    string text = TimeToString((datetime)memory.bar) + " " + decision.model + ": long " +
                  Lots(memory.goals[SIDE_BUY].lots) + ", short " + Lots(memory.goals[SIDE_SELL].lots) + ".";
    if (objection != "")
        text += " Nothing opens: " + objection + ".";
    if (decision.declined_lots != 0)
        text += " It wants " + Lots(MathAbs(decision.declined_lots)) + " lots, less than the smallest.";
    if (decision.id != "")
        text += " Journal " + decision.id + ".";
    Report(text);
    return true;
}
