// Prints a zipped task's zones as GeoJSON, as npm's isoxml reads them.
const { readFileSync } = require("fs");
const { ISOXMLManager } = require("isoxml");

const manager = new ISOXMLManager();
const feature = (geometry, value) => ({ type: "Feature", geometry, properties: { value } });

manager.parseISOXMLFile(readFileSync(process.argv[2]), "application/zip").then(() => {
  const [task] = manager.rootElement.attributes.Task;
  const zones = task.attributes.TreatmentZone;
  const valueOf = (zone) => zone.attributes.ProcessDataVariable[0].attributes.ProcessDataValue;
  const [grid] = task.attributes.Grid || [];
  let features;
  if (!grid) {
    const drawn = zones.filter((zone) => zone.attributes.PolygonTreatmentZoneonly);
    features = drawn.map((zone) => {
      const polygons = zone.attributes.PolygonTreatmentZoneonly;
      return feature(polygons[0].constructor.toGeoJSON(polygons), valueOf(zone));
    });
  } else {
    // It makes GeoJSON only of type 2, so a type 1 grid's codes are first looked up.
    if (grid.attributes.GridType === "1") {
      const byCode = new Map(zones.map((z) => [z.attributes.TreatmentZoneCode, valueOf(z)]));
      const values = Int32Array.from(grid.binaryData, (code) => byCode.get(code));
      grid.binaryData = new Uint8Array(values.buffer);
      grid.attributes.GridType = "2";
    }
    features = grid.toGeoJSON(["value"]).features;
  }
  console.log(JSON.stringify({ warnings: manager.getWarnings(), features }));
});
