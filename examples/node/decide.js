// Asks a Barsmith server what a flat account of 10,000 should hold, using nothing but barsmith.proto.
//
//   npm install
//   node decide.js eur@live BARS.csv [HOST:PORT] [CLOCK]
//
// BARS.csv has a header, then closed bars, oldest first: 2024-03-01 14:00:00,open,high,low,close,volume.
// barsmith.read_bars(FILE).to_csv("BARS.csv") makes one from any bar file.
// A token, if the server wants one, comes from the variable BARSMITH_TOKEN.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [model, file, address = "127.0.0.1:50051", clock = "NY+7"] = process.argv.slice(2);
const proto = fileURLToPath(new URL("../../proto/barsmith_proto/barsmith.proto", import.meta.url));
const { Decisions } = grpc.loadPackageDefinition(protoLoader.loadSync(proto, { defaults: true, enums: String })).barsmith.v1;

const client = new Decisions(address, grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
if (process.env.BARSMITH_TOKEN) metadata.set("authorization", `Bearer ${process.env.BARSMITH_TOKEN}`);
const call = (method, request) =>
  promisify(client[method].bind(client))(request, metadata, { deadline: Date.now() + 5000 });

const bytes = (array) => Buffer.from(array.buffer);
const doubles = (buffer) => Array.from({ length: buffer.length / 8 }, (_, k) => buffer.readDoubleLE(8 * k));
// A time counts from 1970 as read on its own clock's face, so it is parsed as if it were UTC.
const seconds = (time) => BigInt(Date.parse(`${time.replace(" ", "T")}Z`) / 1000);
const target = ([lots, takeProfitDistance, stopLossDistance]) => ({ lots, takeProfitDistance, stopLossDistance });

try {
  if (!file) throw new Error("Usage: node decide.js MODEL BARS.csv [HOST:PORT] [CLOCK]");
  const [needs] = (await call("ListModels", { model })).models;
  const rows = readFileSync(file, "utf8").trim().split("\n").slice(1).slice(-needs.bars).map((line) => line.split(","));
  if (rows.some((row) => row.length < 6 || !/^\d{4}-\d\d-\d\d/.test(row[0])))
    throw new Error(`${file} needs rows such as 2024-03-01 14:00:00,open,high,low,close,volume.`);
  const point = 10 ** -needs.digits;
  const tickValue = point * needs.contractSize; // for an account in the symbol's profit currency
  const reply = await call("Decide", {
    model,
    symbol: needs.symbol,
    timeframe: needs.timeframe,
    clock,
    bars: bytes(Float64Array.from(rows.flatMap((row) => row.slice(1, 6).map(Number)))),
    times: bytes(BigInt64Array.from(rows.map((row) => seconds(row[0])))),
    accounts: bytes(Float64Array.of(10_000, ...Array(10).fill(0))),
    limits: bytes(Float64Array.of(point, tickValue, needs.minLot, needs.maxLot, needs.lotStep, needs.stopsLevel)),
    history: true, // these bars come from a file; a program that trades leaves this out
  });
  const { name, version, hold, halt } = reply;
  const orders = doubles(reply.orders);
  console.log(JSON.stringify({ name, version, hold, halt, buy: target(orders), sell: target(orders.slice(3)) }));
} catch (error) {
  console.error(error.details ?? error.message);
  process.exitCode = 1;
} finally {
  client.close();
}
