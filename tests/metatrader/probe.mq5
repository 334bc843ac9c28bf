// The includes, as someone else's EA would use them.
#include <Barsmith/Client.mqh>
#include <Barsmith/Feed.mqh>
#include <Barsmith/Plan.mqh>

input uint Port = 0;
input string Host = "127.0.0.1";
input string Token = "";
input uint TimeoutMs = 20000;
input string Method = "/test.Service/Call";
input string Model = "rule@1";
input int Window = 256;

GrpcServer server;
BarsmithInputs asked;

int OnInit() {
    server.host = Host;
    server.port = Port;
    server.token = Token;
    server.timeout_ms = TimeoutMs;
    return INIT_SUCCEEDED;
}

int OnCall() {
    uchar request[];
    uchar reply[];
    string error = "";
    Given(request);
    int status = GrpcCall(server, Method, request, reply, error);
    Give(reply);
    Print(error);
    return status;
}

int OnRead() {
    string error = "";
    return BarsmithReadInputs(_Symbol, _Period, Window, 1, 0, asked, error) ? 1 : 0;
}

int OnDecide() {
    BarsmithDecision decision;
    string error = "";
    if (BarsmithDecide(server, Model, "NY+7", "probe", asked, decision, error))
        return 1;
    Print(error);
    return 0;
}

int OnParse() {
    uchar reply[];
    BarsmithDecision decision;
    Given(reply);
    return BarsmithReadDecision(reply, decision) ? 1 : 0;
}

int OnFrozen() {
    double bars[];
    double settings[];
    Given(bars);
    Given(settings);
    return BarsmithFrozen(bars, (int)settings[0], (int)settings[1]) ? 1 : 0;
}

// Rows of plan_side's arguments in, rows of its results out.
void OnPlan() {
    double cases[];
    double plans[];
    Given(cases);
    ArrayResize(plans, ArraySize(cases) / 5);
    for (int row = 0; row < ArraySize(cases) / 15; row++) {
        int at = 15 * row;
        BarsmithTarget target;
        BarsmithHolding held;
        BarsmithLimits limits;
        BarsmithPlan plan;
        target.lots = cases[at + 1];
        target.take_distance = cases[at + 2];
        target.stop_distance = cases[at + 3];
        held.lots = cases[at + 4];
        held.take = cases[at + 5];
        held.stop = cases[at + 6];
        limits.point = cases[at + 10];
        limits.min_lot = cases[at + 11];
        limits.max_lot = cases[at + 12];
        limits.lot_step = cases[at + 13];
        limits.stops_level = cases[at + 14];
        BarsmithPlanSide((int)cases[at], target, held, cases[at + 7], cases[at + 8], cases[at + 9], limits, plan);
        plans[3 * row] = plan.change;
        plans[3 * row + 1] = plan.take;
        plans[3 * row + 2] = plan.stop;
    }
    Give(plans);
}
