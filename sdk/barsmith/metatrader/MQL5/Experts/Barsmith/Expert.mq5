// Barsmith's Expert Advisor. On each new bar it asks a model for a target and trades the difference.
// `barsmith mt5 install` writes Settings.mqh and model.onnx beside it.
#property version "1.00"
#property description "Trades a Barsmith model, through its server or inside the terminal."

#include <Barsmith/Client.mqh>
#include <Barsmith/Native.mqh>
#include <Barsmith/Plan.mqh>
#include "Settings.mqh"

#resource "model.onnx" as uchar ModelFile[]

input group "Trading"
input bool TradeRealMoney = false;  // Trade on a real account (false: only log)
input long Magic = DEFAULT_MAGIC;  // Magic number, this strategy's alone
input string BrokerSymbol = "";  // The broker's name for the symbol, if unlike the model's
input uint Deviation = 10;  // Largest price change accepted, in points
input group "Guards (the installed ones hold where they are tighter)"
input double MaxLots = DEFAULT_MAX_LOTS;  // Largest position on one side (0: the broker's)
input double MaxSpread = DEFAULT_MAX_SPREAD;  // Open nothing above this spread, in the model's points
input double DailyLoss = DEFAULT_DAILY_LOSS;  // Percent of equity lost that ends the day
input double MinSupport = DEFAULT_MIN_SUPPORT;  // Open nothing under this support score
input int DeadlineSeconds = DEFAULT_DEADLINE;  // Open nothing this long after a bar's first tick
input group "Model"
input bool RunInTerminal = DEFAULT_NATIVE;  // Use the built-in model and no server
input string Model = DEFAULT_MODEL;  // The server's model
input string Host = DEFAULT_HOST;  // The server's host
input uint Port = DEFAULT_PORT;  // The server's port
input bool HostIsOnVpn = false;  // The host is remote, but the network is encrypted
input string Token = "";  // The server's token
input string AccountLabel = "";  // Name in the server's journal (empty: the login)
input uint TimeoutMs = 3000;  // Longest wait for the server, in milliseconds

#include "Clock.mqh"
#include "Chart.mqh"
#include "Guards.mqh"
#include "Memory.mqh"
#include "Orders.mqh"
#include "Goals.mqh"
#include "Source.mqh"

#define IDLE_SECONDS 5
#define LONGEST_PAUSE 60

long seen_bar = 0;
long next_work = 0;
long retry_pause = 1;

bool OnlyLogging() {
    return !Testing() && !TradeRealMoney && AccountInfoInteger(ACCOUNT_TRADE_MODE) == ACCOUNT_TRADE_MODE_REAL;
}

string LettersAndDigits(string name) {
    StringToUpper(name);
    string kept = "";
    for (int i = 0; i < StringLen(name); i++) {
        ushort letter = StringGetCharacter(name, i);
        if ((letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9'))
            kept += StringSubstr(name, i, 1);
    }
    return kept;
}

// EURUSD.m is EURUSD, but GOOGL is not GOOG, nor US500 US50.
bool ChartHasModelsSymbol() {
    string wanted = LettersAndDigits(MODEL_SYMBOL);
    string found = LettersAndDigits(_Symbol);
    int at = StringFind(found, wanted);
    if (_Symbol == BrokerSymbol || found == wanted)
        return true;
    return at >= 0 && StringLen(wanted) >= 5 && StringGetCharacter(found + "Z", at + StringLen(wanted)) > '9';
}

bool Start(string &error) {
    error = StringFormat("This model trades %s. If %s is the same market, put that name in the inputs.",
                         MODEL_SYMBOL, _Symbol);
    if (!ChartHasModelsSymbol())
        return false;
    error = "The magic number, deadline, timeout and daily loss must be above 0, and no guard below 0.";
    if (Magic <= 0 || DeadlineSeconds <= 0 || TimeoutMs == 0 || DailyLoss <= 0 || MaxLots < 0 || MaxSpread < 0)
        return false;
    return StartSource(error);
}

bool Decide() {
    BarsmithDecision decision;
    if (!Consult(decision))
        return false;
    if (decision.halt != HALT_NONE)
        Obey(decision.halt);
    else if (decision.hold)
        Rest("Holding through the daily rollover.");
    else if (!AimFor(decision))
        return false;
    Remember();
    return true;
}

// False if something is left to try again.
bool Advance(const long bar) {
    bool connected = Testing() || TerminalInfoInteger(TERMINAL_CONNECTED) != 0;
    if (bar == 0 || !connected)
        return Trouble("Waiting for the broker.");
    if (!Recall(Magic))
        return Trouble("Another chart already trades this symbol with this magic number.");
    WatchDailyLoss(bar);
    if (!Settled())
        return Trouble("Waiting to learn what became of the last order.");
    if (SomeoneElseHolds())
        return Trouble("Not trading: someone else holds this symbol on this netting account.");
    if (Now() >= bar + PeriodSeconds(MODEL_PERIOD) + LONGEST_PAUSE && MODEL_PERIOD != PERIOD_MN1) {
        Report("Waiting for the market to open.");
        return memory.stopped != 0 || Describe();
    }
    bool funded = AccountInfoDouble(ACCOUNT_EQUITY) != 0 || Trouble("Waiting for an account with money in it.");
    if (funded && bar > memory.bar)
        BeginBar(bar);
    // After the daily loss, closing must not wait for the server.
    bool answered = memory.stopped != 0 || (Describe() && (!funded || memory.stage != STAGE_DECIDING || Decide()));
    if (!OnlyLogging())
        return ReachGoals() && answered;
    if (memory.stage == STAGE_TRADING) {
        memory.stage = STAGE_IDLE;
        Remember();
    }
    return answered;
}

void Work() {
    long bar = (long)iTime(_Symbol, MODEL_PERIOD, 0);
    if (bar != seen_bar || JustReachedDailyLoss(bar))
        retry_pause = 1;
    else if (Now() < next_work)
        return;
    seen_bar = bar;
    problem = "";
    bool finished = Advance(bar);
    next_work = Now() + (finished ? IDLE_SECONDS : retry_pause);
    retry_pause = finished ? 1 : (2 * retry_pause < LONGEST_PAUSE ? 2 * retry_pause : LONGEST_PAUSE);

    string heading = "Barsmith: ";
    heading += Native() ? MODEL_VERSION : Model;
    if (OnlyLogging())
        heading += ". ONLY LOGGING: this is a real account, and trading is off in the inputs.";
    Show(heading);
}

int OnInit() {
    Forget();
    seen_bar = 0;
    next_work = 0;
    hedge_refused = false;
    string error = "";
    if (!Start(error)) {
        Announce(error);
        return INIT_PARAMETERS_INCORRECT;
    }
    LogGuards();
    if (!Testing())
        EventSetTimer(1);  // retries and halts must not wait for a tick
    return INIT_SUCCEEDED;
}

void OnDeinit(const int reason) {
    EventKillTimer();
    StopSource();
    Forget();
    Comment("");
}

void OnTick() {
    Work();
}

void OnTimer() {
    Work();
}
