// Sends orders, one at a time and never twice, until the positions match the goals in `memory`.

#define SETTLE_SECONDS 60
#define MOST_ORDERS_A_PASS 200
#define QUICK_RETRIES 3

enum Outcome {
    OUTCOME_NOTHING,  // there was nothing to send
    OUTCOME_DONE,
    OUTCOME_RETRY,  // try again at once: the price or the goal has changed
    OUTCOME_NOT_NOW,
    OUTCOME_REFUSED,
    OUTCOME_UNKNOWN  // the order may still be filled
};

Outcome OutcomeOf(const uint code) {
    switch (code) {
        case TRADE_RETCODE_PLACED:
        case TRADE_RETCODE_DONE:
        case TRADE_RETCODE_DONE_PARTIAL:
            return OUTCOME_DONE;
        case TRADE_RETCODE_REQUOTE:
        case TRADE_RETCODE_INVALID_PRICE:
        case TRADE_RETCODE_PRICE_CHANGED:
        case TRADE_RETCODE_PRICE_OFF:
            return OUTCOME_RETRY;
        case TRADE_RETCODE_REJECT:
        case TRADE_RETCODE_MARKET_CLOSED:
        case TRADE_RETCODE_TOO_MANY_REQUESTS:
        case TRADE_RETCODE_NO_CHANGES:
        case TRADE_RETCODE_SERVER_DISABLES_AT:
        case TRADE_RETCODE_CLIENT_DISABLES_AT:
        case TRADE_RETCODE_FROZEN:
            return OUTCOME_NOT_NOW;
        case TRADE_RETCODE_INVALID:
        case TRADE_RETCODE_INVALID_VOLUME:
        case TRADE_RETCODE_INVALID_STOPS:
        case TRADE_RETCODE_TRADE_DISABLED:
        case TRADE_RETCODE_NO_MONEY:
        case TRADE_RETCODE_INVALID_FILL:
            return OUTCOME_REFUSED;
    }
    // From 10032 to 10046 come the account's rules and limits.
    return code >= TRADE_RETCODE_ONLY_REAL && code <= TRADE_RETCODE_HEDGE_PROHIBITED ? OUTCOME_REFUSED : OUTCOME_UNKNOWN;
}

// The symbol's filling modes are a bit mask. The order's mode is an enumeration with different numbers.
ENUM_ORDER_TYPE_FILLING Filling() {
    long modes = SymbolInfoInteger(_Symbol, SYMBOL_FILLING_MODE);
    long execution = SymbolInfoInteger(_Symbol, SYMBOL_TRADE_EXEMODE);
    if ((modes & SYMBOL_FILLING_FOK) != 0 || execution == SYMBOL_TRADE_EXECUTION_INSTANT ||
        execution == SYMBOL_TRADE_EXECUTION_REQUEST)
        return ORDER_FILLING_FOK;
    return (modes & SYMBOL_FILLING_IOC) != 0 ? ORDER_FILLING_IOC : ORDER_FILLING_RETURN;
}

bool Hedging() {
    return AccountInfoInteger(ACCOUNT_MARGIN_MODE) == ACCOUNT_MARGIN_MODE_RETAIL_HEDGING;
}

bool hedge_refused = false;

// Whether only one side can be held at a time. A hedging account may forbid opposite positions too.
bool Netted() {
    return !Hedging() || hedge_refused || AccountInfoInteger(ACCOUNT_HEDGE_ALLOWED) == 0;
}

// The broker refused to open these lots against an opposite position: aim for the difference instead.
void NetGoals(const int side, const double refused) {
    hedge_refused = true;
    double both = MathMin(memory.goals[SIDE_BUY].lots, memory.goals[SIDE_SELL].lots);
    if (both > 0)
        memory.goals[side].to_open = refused;
    memory.goals[SIDE_BUY].lots = NormalizeDouble(memory.goals[SIDE_BUY].lots - both, 8);
    memory.goals[SIDE_SELL].lots = NormalizeDouble(memory.goals[SIDE_SELL].lots - both, 8);
}

// Levels must be whole ticks, which for some symbols are several points.
void ReadLimits(BarsmithLimits &limits) {
    double point = SymbolInfoDouble(_Symbol, SYMBOL_POINT);
    limits.point = MathMax(SymbolInfoDouble(_Symbol, SYMBOL_TRADE_TICK_SIZE), point);
    limits.min_lot = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN);
    limits.max_lot = BarsmithMaxLots(_Symbol, MostLots());
    limits.lot_step = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP);
    limits.stops_level = (double)SymbolInfoInteger(_Symbol, SYMBOL_TRADE_STOPS_LEVEL) * (point / limits.point);
}

double HeldLots(const int side) {
    BarsmithHolding held;
    BarsmithReadHolding(_Symbol, Magic, side, held);
    return held.lots;
}

bool SpreadAllows(const MqlTick &tick) {
    return tick.ask - tick.bid <= (MostSpread() + BARSMITH_TINY) * MODEL_POINT;
}

// On a netting account anyone's deal joins the symbol's one position, whatever its magic number.
bool SomeoneElseHolds() {
    if (Hedging() || !PositionSelect(_Symbol))
        return false;
    ulong position = (ulong)PositionGetInteger(POSITION_IDENTIFIER);
    if (PositionGetInteger(POSITION_MAGIC) != Magic || !HistorySelectByPosition(position))
        return true;
    for (int i = 0; i < HistoryDealsTotal(); i++) {
        ulong deal = HistoryDealGetTicket(i);
        long entry = HistoryDealGetInteger(deal, DEAL_ENTRY);
        if (HistoryDealGetInteger(deal, DEAL_MAGIC) != Magic && (entry == DEAL_ENTRY_IN || entry == DEAL_ENTRY_INOUT))
            return true;
    }
    return false;
}

// Positions lag behind the broker's answer, and an order that timed out may still be filled.
bool Settled() {
    for (int i = 0; i < OrdersTotal(); i++)
        if (OrderGetTicket(i) != 0 && OrderGetInteger(ORDER_MAGIC) == Magic && OrderGetString(ORDER_SYMBOL) == _Symbol)
            return false;
    if (memory.awaited_until == 0)
        return true;
    if (Now() < memory.awaited_until && MathAbs(HeldLots((int)memory.awaited_side) - memory.awaited_lots) > 0.00000001)
        return false;
    memory.awaited_until = 0;
    Remember();
    return true;
}

Outcome Send(MqlTradeRequest &request, MqlTradeResult &result, const string what) {
    request.symbol = _Symbol;
    request.magic = (ulong)Magic;
    ZeroMemory(result);
    bool accepted = OrderSend(request, result);
    Outcome outcome = OutcomeOf(result.retcode);
    if (accepted && outcome == OUTCOME_DONE)
        Print(what + ": done.");
    else if (result.retcode == TRADE_RETCODE_CLIENT_DISABLES_AT)
        Trouble(what + ": Algo Trading is off in the terminal or for this EA.");
    else
        Trouble(what + ": the broker answered " + IntegerToString(result.retcode) + " " + result.comment + ".");
    return outcome;
}

// Opens on `side`, or closes the position `ticket`. The state is saved before the order is sent.
Outcome Deal(const int side, const ulong ticket, const double lots) {
    MqlTick tick;
    if (!SymbolInfoTick(_Symbol, tick))
        return OUTCOME_NOT_NOW;
    bool opening = ticket == 0;
    bool buying = opening == (side == SIDE_BUY);
    MqlTradeRequest request;
    ZeroMemory(request);
    request.action = TRADE_ACTION_DEAL;
    request.type = buying ? ORDER_TYPE_BUY : ORDER_TYPE_SELL;
    request.position = ticket;
    request.volume = NormalizeDouble(lots, 8);
    request.price = buying ? tick.ask : tick.bid;
    request.deviation = Deviation;
    request.type_filling = Filling();
    request.comment = "Barsmith";
    double held = HeldLots(side);
    double direction = opening ? 1.0 : -1.0;
    if (opening) {
        request.tp = memory.goals[side].take;
        request.sl = memory.goals[side].stop;
        memory.goals[side].to_open = 0;
    } else if (!Hedging() && PositionSelectByTicket(ticket) && lots < held - 0.00000001) {
        request.tp = PositionGetDouble(POSITION_TP);  // a netted position takes the levels of its last order
        request.sl = PositionGetDouble(POSITION_SL);
    }
    memory.awaited_side = side;
    memory.awaited_lots = held + direction * lots;
    memory.awaited_until = Now() + SETTLE_SECONDS;
    if (!Remember() && opening) {
        Trouble("Nothing opens, because the EA cannot write its file in Common\\Files\\Barsmith.");
        return OUTCOME_REFUSED;
    }

    string what = opening ? "Open " : "Close ";
    what += Lots(lots) + (side == SIDE_BUY ? " long" : " short");
    MqlTradeResult result;
    Outcome outcome = Send(request, result, what);
    double unfilled = 0;
    if (outcome == OUTCOME_RETRY || outcome == OUTCOME_NOT_NOW || outcome == OUTCOME_REFUSED)
        unfilled = lots;
    else if (outcome == OUTCOME_DONE && request.type_filling == ORDER_FILLING_IOC && result.volume > 0)
        unfilled = MathMax(lots - result.volume, 0.0);  // only this mode cancels the rest
    if (opening && outcome != OUTCOME_REFUSED)
        memory.goals[side].to_open = unfilled;
    if (opening && result.retcode == TRADE_RETCODE_HEDGE_PROHIBITED) {
        NetGoals(side, lots);
        outcome = OUTCOME_RETRY;
    }
    memory.awaited_lots -= direction * unfilled;
    memory.awaited_until = unfilled == lots ? 0 : Now() + SETTLE_SECONDS;
    Remember();
    return outcome;
}

// The oldest position goes first.
Outcome CloseExcess(const int side, const BarsmithLimits &limits) {
    ulong oldest = 0;
    long opened = 0;
    double size = 0;
    for (int i = 0; i < PositionsTotal(); i++) {
        ulong ticket = BarsmithPosition(i, _Symbol, Magic, side);
        if (ticket == 0)
            continue;
        long time = PositionGetInteger(POSITION_TIME_MSC);
        if (oldest == 0 || time < opened || (time == opened && ticket < oldest)) {
            oldest = ticket;
            opened = time;
            size = PositionGetDouble(POSITION_VOLUME);
        }
    }
    if (oldest == 0)
        return OUTCOME_NOTHING;
    double excess = HeldLots(side) - memory.goals[side].lots;
    double lots = excess > size - BARSMITH_TINY * limits.lot_step ? size : BarsmithTradable(excess, limits);
    return lots > 0 ? Deal(side, oldest, lots) : OUTCOME_NOTHING;
}

// Sets its side's levels on the first position that lacks them.
// A position with no stop-loss is closed if the broker refuses to set one.
Outcome SetLevels(const int side, const BarsmithLimits &limits, const bool only_missing_stops) {
    for (int i = 0; i < PositionsTotal(); i++) {
        ulong ticket = BarsmithPosition(i, _Symbol, Magic, side);
        if (ticket == 0 || memory.goals[side].lots == 0)
            continue;
        double size = PositionGetDouble(POSITION_VOLUME);
        double take = PositionGetDouble(POSITION_TP);
        double stop = PositionGetDouble(POSITION_SL);
        bool unprotected = stop == 0 && memory.goals[side].stop != 0;
        MqlTradeRequest request;
        ZeroMemory(request);
        request.action = TRADE_ACTION_SLTP;
        request.position = ticket;
        request.tp = only_missing_stops ? take : memory.goals[side].take;
        request.sl = BarsmithFurther(BarsmithSign(side), stop, memory.goals[side].stop);
        bool differs = MathAbs(request.tp - take) + MathAbs(request.sl - stop) > limits.point / 2;
        if (!differs || (only_missing_stops && !unprotected))
            continue;
        MqlTradeResult result;
        Outcome outcome = Send(request, result, "Set the levels of #" + IntegerToString((long)ticket));
        return unprotected && outcome == OUTCOME_REFUSED ? Deal(side, ticket, size) : outcome;
    }
    return OUTCOME_NOTHING;
}

Outcome OpenShortfall(const int side, const BarsmithLimits &limits) {
    double short_of = MathMin(memory.goals[side].to_open, memory.goals[side].lots - HeldLots(side));
    double lots = BarsmithTradable(short_of, limits);
    if (lots == 0 || (Netted() && HeldLots(1 - side) > 0))
        return OUTCOME_NOTHING;
    if (Now() > memory.deadline) {
        Report("Gave up opening " + Lots(lots) + " lots: the deadline has passed.");
        return OUTCOME_NOTHING;
    }
    MqlTick tick;
    if (!SymbolInfoTick(_Symbol, tick) || !SpreadAllows(tick))
        return OUTCOME_NOT_NOW;
    return Deal(side, 0, lots);
}

// Missing stops come first, at any stage; then closing, then levels, then opening.
Outcome SendNext(const BarsmithLimits &limits) {
    Outcome outcome = OUTCOME_NOTHING;
    int steps = memory.stage == STAGE_TRADING ? 4 : 1;
    for (int turn = 0; turn < 2 * steps && outcome == OUTCOME_NOTHING; turn++) {
        int side = turn % 2;
        switch (turn / 2) {
            case 0: outcome = SetLevels(side, limits, true); break;
            case 1: outcome = CloseExcess(side, limits); break;
            case 2: outcome = SetLevels(side, limits, false); break;
            case 3: outcome = OpenShortfall(1 - side, limits); break;
        }
    }
    return outcome;
}

// False if something is left to try later.
bool ReachGoals() {
    BarsmithLimits limits;
    ReadLimits(limits);
    int retries = 0;
    for (int sent = 0; sent < MOST_ORDERS_A_PASS && Settled(); sent++) {
        Outcome outcome = SendNext(limits);
        if (outcome == OUTCOME_NOTHING) {
            if (memory.stage == STAGE_TRADING) {
                memory.stage = STAGE_IDLE;
                Remember();
            }
            return true;
        }
        if (outcome != OUTCOME_DONE && (outcome != OUTCOME_RETRY || ++retries > QUICK_RETRIES))
            return false;
    }
    return false;
}
