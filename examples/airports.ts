// The ten busiest US airports of 2008, by departures. `npm start` runs this.
// Data from the vega-datasets package, all public: flight counts from the U.S. Bureau of Transportation Statistics,
// and airports from the Federal Aviation Administration.
import { defineProgram } from "flintwork";

export default defineProgram(async (sc, { data = "node_modules/vega-datasets/data" }) => {
  const departures = sc
    .csv(`${data}/flights-airport.csv`, { minPartitions: 4 })
    .map((route) => [route.origin, Number(route.count)])
    .reduceByKey((a, b) => a + b);

  const airports = sc
    .csv(`${data}/airports.csv`, { minPartitions: 2 })
    .filter((airport) => airport.country === "USA")
    .map((airport) => [airport.iata, airport]);

  return departures
    .join(airports)
    .map(([iata, [flights, { name, city, state }]]) => ({ iata, name, city, state, departures: flights }))
    .takeOrdered(10, (a, b) => b.departures - a.departures);
});
