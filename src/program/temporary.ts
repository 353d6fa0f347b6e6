import * as pulumi from "@pulumi/pulumi";
import { temporaryType } from "../core/stack/temporary";

/** The parent of resources that go once their generation is sealed. Nothing else in the generation may depend on them. */
export class Temporary extends pulumi.ComponentResource {
  constructor(generation: pulumi.Resource) {
    super(temporaryType, "temporary", {}, { parent: generation });
  }
}
