import { installPythonTools } from "../../localstack/python-tools.ts";
import { installPyIceberg, installSpark } from "./install.ts";

export default function setup(): void {
  installPythonTools();
  installPyIceberg();
  installSpark();
}
